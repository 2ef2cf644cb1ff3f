(** The theorem is not vacuous: the checker accepts a certificate, and a false claim does not hold.

    The network is f(x) = 3 relu(x) - relu(-x) on [-1, 1], with the constant 3. *)

From Lip Require Import Main.

Definition layer_of (f : activation) (rows : list row) : layer :=
  Build_layer (length rows) (fun i => exact_row (nth i rows [])) (fun _ => Exact 0) (fun _ => f).

Definition net : network :=
  {| inputs := 1; biases_known := true; guard_bits _ _ _ _ := 0%Z;
     layers := [layer_of Relu [[(0%nat, 1%Q)]; [(0%nat, (-1)%Q)]];
                layer_of Identity [[(0%nat, 3%Q); (1%nat, (-1)%Q)]]] |}.

Definition claimed (lo hi : Q) : claim :=
  {| lower := lo; upper := hi; hull := [(Some (-1)%Q, Some 1%Q)]; union := []; around := None;
     varying := [0%nat]; weighting := identity 1; outputs := identity 1; input_norm := Linf; output_norm := Linf |}.

Local Open Scope string_scope.

Definition certificate (hi : string) : json := Mapping [
  ("format", Text "lipschitz-2");
  ("claim", Mapping [
    ("upper", Text hi); ("lower", Text "3"); ("digest", Text ""); ("box", Sequence [Sequence [Text "-1"; Text "1"]]);
    ("norm", Text "inf"); ("output_norm", Text "inf"); ("outputs", Null); ("weighting", Null); ("varying", Null);
    ("union", Sequence []); ("activation", Null); ("logits", Boolean false); ("lowering", Integer 2)]);
  ("witness", Mapping [("x", Sequence [Text "0"]); ("y", Sequence [Text "1/2"])]);
  ("arithmetic", Mapping [
    ("bits", Integer 16); ("ranges", Text "linear"); ("units", Sequence (repeat (Integer 0) 4));
    ("defaults", Integer 1); ("directions", Integer 0); ("outputs", Integer 0)]);
  ("proof", Sequence [
    Mapping [("rule", Text "split"); ("unit", Integer 0); ("cases", Integer 2)];
    Mapping [("rule", Text "linear")]; Mapping [("rule", Text "interval")]])].

Example the_constant_is_three : holds net (claimed 3 3).
Proof. apply (check_sound "" net Null (certificate "3") (Lipschitz _)). vm_compute. reflexivity. Qed.

Example a_smaller_bound_is_rejected : exists reason, check "" net Null (certificate "2.9") = Rejected reason.
Proof. eexists. vm_compute. reflexivity. Qed.

Example a_smaller_bound_is_false : ~ upper_bound_holds net (claimed 0 (29 # 10)).
Proof.
  intros H. assert (Box : forall v, -1 <= v <= 1 ->
    in_domain (claimed 0 (29 # 10)) [[(Some (-1)%Q, Some 1%Q)]] (axis 0 v)).
  { intros v ?. split; [|easy]. eexists. split; [now left|]. intros [|[|]]; split; cbn; auto; unfold Q2R; simpl; lra. }
  specialize (H (fun k i => real_value (offset (layer_at net k) i)) (axis 0 1) (axis 0 0) (fun _ _ _ => eq_refl)).
  lapply H; [|split; [|split]; try (apply Box; lra); intros [|]; simpl; tauto]. clear. intros [_ H]. revert H.
  unfold change, distance, apply, minus, evaluate. cbn. unfold Q2R. simpl. cases; lra.
Qed.

Example a_greater_lower_bound_is_false : ~ lower_bound_holds net (claimed 4 4).
Proof.
  destruct the_constant_is_three as [Upper _]. intros [Zero|(b & x & y & B & Pair & Apart & Steep)].
  - unfold Q2R in Zero. simpl in Zero. lra.
  - destruct (Upper b x y B Pair) as [_ Bound].
    change (change net (claimed 4 4) b x y <= Q2R 3 * distance (claimed 4 4) x y) in Bound.
    revert Bound Apart Steep. generalize (change net (claimed 4 4) b x y) (distance (claimed 4 4) x y). unfold Q2R.
    simpl. intros. lra.
Qed.
