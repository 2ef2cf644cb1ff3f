(** The other statements are not vacuous either: for each, the checker proves one claim, and another is false.

    The network is that of Example.v, f(x) = 3 relu(x) - relu(-x). *)

From Lip Require Import Main Example.

Local Open Scope string_scope.

(** * Radii. The class is 1 where f > 0, so at 1/2 it holds within any radius below 1/2. *)

Definition one_point (r : Q) (far : option Q) (counts : list accuracy) : radii :=
  {| radius_norm := L2; domain_box := []; valid_box := []; smallest_wins := false; threshold := Some 0%Q;
     samples := [Build_sample [1 # 2] (Some 1%nat) (Some 1%nat) r far]; accuracies := counts |}.

Definition radius_certificate (r : string) : json := Mapping [
  ("format", Text "radii"); ("ball", Null); ("proofs", Sequence []);
  ("claim", Mapping [
    ("digest", Text ""); ("norm", Text "2"); ("box", Null); ("valid", Null); ("smallest", Boolean false);
    ("threshold", Text "0"); ("accuracies",
      Sequence [Mapping [("radius", Text "1/4")]; Mapping [("radius", Text "1")]]);
    ("samples", Sequence [Mapping [("point", Sequence [Text "1/2"]); ("label", Integer 1); ("class", Integer 1);
                                   ("radius", Text r); ("upper", Text "1/2")]])]);
  ("shared", Mapping [("arithmetic", field (certificate "3") "arithmetic"); ("layers", Null)]);
  ("evidence", Sequence [Mapping [
    ("attack", Sequence [Text "0"]);
    ("value", Mapping [("radius", Text r); ("rivals", Sequence [Integer 0]);
                       ("proof", Mapping [("ranges", Text "interval");
                         ("nodes", Sequence [Mapping [("rule", Text "value")]])])])]])].

Example the_class_holds_within_a_quarter :
  radii_hold net (one_point (1 # 4) (Some (1 # 2)) [Build_accuracy (1 # 4) 1 1; Build_accuracy 1 0 0]).
Proof. apply (check_sound "" net Null (radius_certificate "1/4") (Radii _)). vm_compute. reflexivity. Qed.

Example a_half_is_too_far : ~ radii_hold net (one_point (1 # 2) None []).
Proof.
  intros (_ & Wide%Forall_inv & _). destruct the_class_holds_within_a_quarter as (_ & Narrow%Forall_inv & _).
  destruct (Narrow _ eq_refl) as [_ Attack]. destruct (Attack _ eq_refl) as (y & Near & []).
  now apply (Wide _ eq_refl).
Qed.

(** * Signed slopes. On [-1, 1] they lie between 1 and 3. *)

Definition question : json := field (certificate "3") "claim".

Definition slope_certificate : json := Mapping [
  ("format", Text "sensitivities"); ("proofs", Sequence []);
  ("trees", Sequence [Mapping [
    ("claim", question); ("arithmetic", field (certificate "3") "arithmetic");
    ("above", Sequence [Sequence [Integer (4 * 65536)]]); ("below", Sequence [Sequence [Integer 0]]);
    ("nodes", Sequence [Mapping [("rule", Text "interval")]])]]);
  ("tables", Sequence [Mapping [
    ("domain", question); ("stars", Sequence [Sequence [Text "0"]]);
    ("entries", Sequence [Mapping [
      ("output", Integer 0); ("input", Integer 0); ("units", Text "1"); ("least", Text "0"); ("most", Text "4");
      ("lower", Text "3"); ("upper", Text "4"); ("pairs", Sequence [Sequence [Integer 0; Text "1"]])]])]])].

Example the_function_never_falls :
  entry_holds net (claimed 3 3) (Build_slope_entry 0 0 1 0 4 3 4 true false false true).
Proof.
  destruct (check_sound "" net Null slope_certificate
    (Sensitivities [] [Build_table (claimed 3 3) [Build_slope_entry 0 0 1 0 4 3 4 true false false true]]))
    as [_ H%Forall_inv%Forall_inv]; [vm_compute; reflexivity|exact H].
Qed.

Example that_it_never_rises_is_false : forall least most lo hi a c d,
  ~ entry_holds net (claimed 3 3) (Build_slope_entry 0 0 1 least most lo hi a true c d).
Proof.
  intros least most lo hi a c d (_ & _ & _ & Never & _).
  destruct the_function_never_falls as (_ & _ & _ & _ & _ & Rises). destruct (Rises eq_refl) as (b & x & y & Pair & Up).
  exact (Rlt_not_le _ _ Up (Never eq_refl b x y Pair)).
Qed.
