(** The upper bound: rescale, walk the proof, and apply the mean value inequality. *)

From Lip Require Export Claims.Rescaling Rules.Tree Rules.Domain.

Definition mobile_inputs (net : network) (c : claim) : nat -> bool :=
  let (varies, ends) := (member (inputs net) (varying c), of_list (None, None) (hull c)) in
  memo (inputs net) (fun i => varies i && negb (is_point (ends i))).

Definition check_upper (sos layered : leaf) (net : network) (c : claim) (choices proof : json) : result unit :=
  require Qle_bool 0 (upper c) else "the upper bound is negative";
  require forallb (fun part => inside part (hull c)) (union c) else "a box of the union leaves the hull";
  require forallb (fun i => i <? inputs net)%nat (varying c) else "there is no such input";
  require (length (weighting c) =? inputs net)%nat else "the weighting needs a row for each input";
  do (dim, T) <- directions (inputs net) (mobile_inputs net c) (weighting c);
  do A <- read_arithmetic net choices;
  let P := rescaled net c A dim T in
  require rows_ascending P else "a row of the network is out of order or out of range";
  check_tree sos layered P (scale (for_directions A - for_outputs A) (upper c)) proof.

Lemma unit_multiple kind n v size : norm kind n v <= size ->
  exists t, norm kind n t <= 1 /\ forall i, (i < n)%nat -> v i = size * t i.
Proof.
  intros H. pose proof (norm_nonneg kind n v). destruct (Req_dec size 0) as [->|].
  - exists v. split; [lra|]. intros i ?%(norm_entry kind n v). cases; lra.
  - exists (fun i => / size * v i). split; [|intros; now field]. assert (0 < / size) by (apply Rinv_0_lt_compat; lra).
    eapply Rle_trans; [apply (norm_scaled _ _ (/ size) _ v); [lra|easy]|]. rewrite <- (Rinv_l size) by easy. nra.
Qed.

Lemma immobile_inputs net c x y i : forallb (fun i => i <? inputs net)%nat (varying c) = true ->
  in_box (hull c) x -> in_box (hull c) y -> (~ In i (varying c) -> x i = y i) -> mobile_inputs net c i = false ->
    minus x y i = 0.
Proof.
  intros Range X Y Same [M|M%negb_false_iff]%andb_false_iff; unfold minus.
  - rewrite Same; [lra|]. intros I. rewrite (proj2 (member_spec _ _ _)) in M; [easy|]. split; [|easy].
    now apply Nat.ltb_lt, (proj1 (forallb_forall _ _) Range).
  - apply (point_unique _ _ _ M (X i) (Y i)).
Qed.

Theorem upper_sound sos layered net c choices proof : sound_leaf sos -> sound_leaf layered ->
  check_upper sos layered net c choices proof = Ok tt -> upper_bound_holds net c.
Proof.
  intros Sos Layered H b x y Biases (X & Y & Same).
  step H as _. step H as Union. step H as Range. step H as Rows%Nat.eqb_eq.
  step H as [dim T] [Still Onto]%directions_sound.
  step H as A Bits%read_precision. step H as Asc. pose proof (rescaled_well_formed _ _ _ _ _ Bits Asc) as WF.
  pose proof (scaled_tangent net c A dim T) as Tangent. pose proof (scaled_outputs net c A dim T b) as Outputs.
  pose proof (output_width net c A dim T) as Width. set (P := rescaled net c A dim T) in *.
  assert (Hull : forall p, (exists box, In box (hull c :: union c) /\ in_box box p) -> in_box (hull c) p).
  { intros p (part & [<-|I] & W); [easy|]. apply (inside_sound part); [|easy].
    now apply (proj1 (forallb_forall _ _) Union). }
  apply Hull in X, Y. pose proof (fun i => immobile_inputs net c x y i Range X Y (Same i)) as Allowed.
  destruct (Onto (input_norm c) _ Allowed) as (step & Short & Image). rewrite <- Rows in Short.
  apply unit_multiple in Short as (t & Ball & Multiple). fold (distance c x y) in Multiple.
  assert (D : 0 <= distance c x y) by apply norm_nonneg. set (size := distance c x y * power (- for_directions A)).
  assert (Size : 0 <= size) by (pose proof (power_pos (- for_directions A)); unfold size; nra).
  set (x' := scaled_input A x). set (y' := scaled_input A y).
  assert (Boxed : forall p, in_box (hull c) p -> forall i, (i < width P 0)%nat -> within (box P i) (scaled_input A p i))
    by (intros p W i _; apply scale_within, W).
  assert (Move : move y' 1 (minus x' y') = x') by (extensionality i; unfold move, minus; lra).
  assert (Bound : norm (output_norm c) (width P (depth P))
                    (minus (values P (scaled_biases net A b) x' (depth P))
                      (values P (scaled_biases net A b) y' (depth P)))
                  <= size * Q2R (scale (for_directions A - for_outputs A) (upper c))).
  { rewrite <- Move at 1.
    eapply (mean_value P _ (mobile_inputs net c) WF); [apply norm_convex|apply (box_cell P _ y' (Boxed y Y))|..].
    - intros i [_ N%negb_true_iff]%andb_true_iff. cbn. unfold memo, interval in *.
      destruct (of_list _ _ i) as [[l|] [h|]]; try easy.
      simpl in *. destruct (qeq_spec l h) as [|Apart]; [easy|]. apply not_true_is_false. intros E%Qeq_bool_iff%Qeq_eqR.
      rewrite !scale_real in E. pose proof (power_pos (- exponent A 0 i)). apply Apart. nra.
    - intros u i E%Still. unfold input_tangent. cbn. unfold memo. now rewrite E.
    - split; [now apply Boxed|]. intros i _. unfold minus. lra.
    - rewrite Move. split; [now apply Boxed|]. intros i E%Allowed. unfold minus, x', y', scaled_input in *. nra.
    - intros p [Inside _] Generic.
      eapply Rle_trans; [apply (norm_scaled _ _ size _ (output P (values P (scaled_biases net A b) p) t) Size)|].
      + intros i Hi. apply tangent_scale; [easy| |easy]. intros j Hj. unfold minus, x', y', scaled_input.
        rewrite <- Rmult_minus_distr_r. fold (minus x y j). rewrite <- Image, <- Tangent by easy. unfold input_tangent.
        rewrite <- dot_scale. apply weight_ext; [easy|split; [lia|easy]|]. intros l ->%Multiple. unfold size. lra.
      + apply Rmult_le_compat_l; [easy|]. apply (tree_bounds sos layered P _ _ Sos Layered WF) with proof; auto.
        now apply scaled_point. }
  rewrite Width, scale_real, power_minus in Bound. pose proof (power_pos (for_outputs A)) as Out.
  eapply Rle_trans; [eapply (norm_scaled _ _ (power (for_outputs A))); [lra|]|eapply Rle_trans;
    [apply Rmult_le_compat_l, Bound; lra|]].
  - intros i _. unfold minus at 2. unfold x', y'. rewrite !Outputs, <- Rmult_minus_distr_r, Rmult_comm, Rmult_assoc.
    rewrite (Rmult_comm (power _)), power_cancel. unfold apply.
    rewrite (dot_ext _ _ (fun j => 1 * evaluate net b x j + -1 * evaluate net b y j)), dot_linear
      by (intros; unfold minus; lra). lra.
  - right. transitivity (Q2R (upper c) * distance c x y * (power (for_directions A) * power (- for_directions A))
                         * (power (for_outputs A) * power (- for_outputs A))); [unfold size|rewrite !power_cancel]; lra.
Qed.
