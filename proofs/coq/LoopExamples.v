(** The statements about closed loops are not vacuous: the checker proves two claims, a trajectory obeys them, and
    stronger ones are false.

    The loop is x⁺ = x + u + p, with u = -x / 2 and |p| <= 1/10. *)

From Lip Require Import Main Example.

Definition halving : network :=
  {| inputs := 1; biases_known := true; guard_bits _ _ _ _ := 0%Z; layers := [layer_of Identity [[(0%nat, -1 # 2)]]] |}.

(** The values of the law are x, p, u, x + u and x + u + p. *)
Definition pushed_plant : plant :=
  {| states := 1; controls := 1; parameters := [(-1 # 10, 1 # 10)];
     observations := Build_formulas [] [0%nat]; law := Build_formulas [Plus 0 2; Plus 3 1] [4%nat] |}.

Definition safety (factor far : Q) : loop_claim :=
  {| loop_plant := pushed_plant; rounding := [([(None, None)], [0%Q])]; start := [[(-4, 4)%Q]];
     safe := [(Some (-5)%Q, Some 5%Q)]; loop_centre := [0%Q]; loop_weighting := identity 1;
     steps := 3; stride_length := 1; settling := 5; rate := Some factor; ultimate := [far] |}.

Definition linear_loop (factor : Q) : contraction :=
  {| state_matrix := [[1%Q]]; control_matrix := [[1%Q]]; norm_matrix := [[1%Q]]; valid_on := [(Some (-1)%Q, Some 1%Q)];
     middle_state := [0%Q]; invariant_radius := 1; step_rate := factor; disturbance := [1 # 10]; tolerated := None;
     in_the_limit := [1 # 4]; gain := 5 # 2; gain_offset := 0 |}.

Local Open Scope string_scope.

Definition texts (l : list string) : json := Sequence (map Text l).
Definition one_of (v : json) : json := Sequence [v].

Definition whole_cell : json := Mapping [
  ("arithmetic", Mapping [("bits", Integer 20); ("symbols", Integer 2); ("substeps", Integer 1)]);
  ("tree", one_of (Integer (-1)))].

Definition safety_certificate : json := Mapping [
  ("format", Text "safety");
  ("claim", Mapping [
    ("digest", Text ""); ("parameters", one_of (texts ["-0.1"; "0.1"]));
    ("observations", Mapping [("operations", Sequence []); ("results", one_of (Integer 0))]);
    ("law", Mapping [("results", one_of (Integer 4));
                     ("operations", Sequence [Sequence [Text "+"; Integer 0; Integer 2];
                                              Sequence [Text "+"; Integer 3; Integer 1]])]);
    ("rounding", one_of (Mapping [("box", one_of (Sequence [Null; Null])); ("errors", texts ["0"])]));
    ("start", one_of (one_of (texts ["-4"; "4"]))); ("safe", one_of (texts ["-5"; "5"])); ("center", texts ["0"]);
    ("weighting", one_of (Mapping [("0", Text "1")])); ("rate", Text "0.6"); ("ultimate", texts ["0.25"]);
    ("steps", Integer 3); ("stride", Integer 1); ("settling", Integer 5)]);
  ("proof", Mapping [("approach", whole_cell); ("core", whole_cell)])].

Definition contraction_certificate : json := Mapping [
  ("format", Text "contraction");
  ("claim", Mapping [
    ("digest", Text ""); ("A", one_of (texts ["1"])); ("B", one_of (texts ["1"])); ("weighting", one_of (texts ["1"]));
    ("box", one_of (texts ["-1"; "1"])); ("center", texts ["0"]); ("radius", Text "1"); ("rate", Text "0.6");
    ("disturbance", texts ["0.1"]); ("tolerated", Null); ("ultimate", texts ["0.25"]); ("gain", Text "2.5");
    ("offset", Text "0")]);
  ("proof", Mapping [
    ("format", Text "lipschitz-1"); ("witness", Null); ("proof", one_of (Mapping [("rule", Text "linear")]));
    ("claim", Mapping [
      ("upper", Text "0.6"); ("lower", Text "0"); ("digest", Text ""); ("box", one_of (texts ["-1"; "1"]));
      ("norm", Text "2"); ("output_norm", Text "2"); ("outputs", one_of (Mapping [("0", Text "1"); ("1", Text "1")]));
      ("weighting", Null); ("varying", Null); ("union", Sequence []); ("activation", Null); ("logits", Boolean false)]);
    ("arithmetic", Mapping [("bits", Integer 16); ("ranges", Text "linear"); ("directions", Integer 0);
                            ("units", Sequence (repeat (Integer 0) 3)); ("outputs", Integer 0)])])].

Example the_loop_is_safe : loop_holds halving (safety (3 # 5) (1 # 4)).
Proof. apply (check_sound "" halving Null safety_certificate (Safety _)). vm_compute. reflexivity. Qed.

Example the_loop_contracts : contraction_holds halving (linear_loop (3 # 5)).
Proof. apply (check_sound "" halving Null contraction_certificate (Contraction _)). vm_compute. reflexivity. Qed.

Local Close Scope string_scope.

(** Always the largest disturbance, and no rounding error. *)
Definition steady_push : influence := Build_influence (fun _ => 0) (fun _ => 1 / 10) (fun _ => 0).

Lemma steady_push_allowed factor far x : allowed (safety factor far) steady_push x.
Proof.
  split; [split; intros [|[|]]; split; cbn; auto; unfold Q2R; simpl; lra|].
  intros box bounds [|[|i]] [[= _ <-]|[]] _ _; cbn; rewrite Rabs_R0, Q2R_zero; lra.
Qed.

Lemma pushed_course x t : trajectory halving pushed_plant (fun _ => steady_push) x t O
  = 1 / 5 + (x O - 1 / 5) * (/ 2) ^ t.
Proof.
  induction t; cbn [trajectory pow]; [lra|]. set (y := trajectory _ _ _ _ _) in *. clearbody y. cbn. unfold Q2R. simpl.
  lra.
Qed.

Lemma apart_on_the_line factor far x y : apart (safety factor far) x y = Rabs (x O - y O).
Proof. rewrite <- sqrt_Rsqr_abs. unfold apart, minus, Rsqr. cbn. rewrite Q2R_one. f_equal. lra. Qed.

(** The disturbance can hold the state at 1/5. *)
Example a_smaller_ultimate_bound_is_false : ~ settles_safely halving (safety (3 # 5) (1 # 6)).
Proof.
  intros H. destruct (H (fun _ => steady_push) (fun _ => 1 / 5)) as (_ & _ & Near);
    [left|intros; apply steady_push_allowed|].
  - unfold in_ellipsoid. rewrite apart_on_the_line. unfold centre_point. cbn. rewrite Q2R_zero. apply abs_le. lra.
  - specialize (Near 8%nat O (le_n _) (le_n _)). change (loop_plant _) with pushed_plant in Near.
    rewrite pushed_course in Near.
    apply abs_le in Near. unfold centre_point in Near. cbn in Near. unfold Q2R in Near. simpl in Near. lra.
Qed.

Example a_smaller_rate_is_false : ~ contracts halving (safety (2 # 5) (1 # 4)) (2 / 5).
Proof.
  intros H. specialize (H (fun _ => steady_push) (fun _ => 1) (fun _ => 0)). unfold in_ellipsoid in H.
  change (loop_plant _) with pushed_plant in H. rewrite !apart_on_the_line, !pushed_course in H.
  unfold centre_point in H. cbn in H.
  rewrite Q2R_zero in H.
  specialize (H (fun _ => conj (proj1 (steady_push_allowed _ _ (fun _ => 0))) (fun _ => eq_refl))). cases; lra.
Qed.

Example a_smaller_step_rate_is_false : ~ contraction_holds halving (linear_loop (2 # 5)).
Proof.
  set (x v i := match i with O => v | _ => 0 end).
  assert (State : forall v, is_state halving (x v)) by now intros v [|].
  assert (Box : forall v, 0 <= v <= 1 -> in_box [(Some (-1)%Q, Some 1%Q)] (x v))
    by (intros v ? [|[|]]; split; cbn; auto; unfold Q2R; simpl; lra).
  assert (Line : forall u v, separation halving (linear_loop (2 # 5)) u v = Rabs (u O - v O))
    by (intros; rewrite <- sqrt_Rsqr_abs; unfold separation, table_times, number_at, minus, Rsqr; cbn;
        rewrite Q2R_one; f_equal; lra).
  intros (_ & _ & H & _). destruct (H (x 0) (x 1) (x 0)) as [_ Step]; auto; try (apply Box; lra).
  rewrite !Line in Step. unfold stepped, table_times, number_at, stored_biases in Step. cbn in Step.
  unfold Q2R in Step. simpl in Step. clear - Step. cases; lra.
Qed.
