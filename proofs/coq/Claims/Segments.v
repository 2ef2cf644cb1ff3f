(** Segments of the claim's domain, in the rescaled problem. Each kind of claim about slopes starts here. *)

From Lip Require Export Claims.Balls Rules.MeanValue Rules.Convexity.

Definition mobile_inputs (net : network) (c : claim) : nat -> bool :=
  let (varies, ends) := (member (inputs net) (varying c), of_list (None, None) (hull c)) in
  memo (inputs net) (fun i => varies i && negb (is_point (ends i))).

(** The problem that a claim and a certificate's choices pose. *)
Definition pose (asked : answers) (net : network) (c : claim) (A : arithmetic) : result problem :=
  require forallb (fun part => inside part (hull c)) (union c) else "a box of the union leaves the hull";
  require forallb (fun i => i <? inputs net)%nat (varying c) else "there is no such input";
  require (length (weighting c) =? inputs net)%nat else "the weighting needs a row for each input";
  require (16 <=? precision A)%Z else "there are too few bits";
  require curves_unscaled net A else "a smooth unit cannot be rescaled";
  do (dim, T) <- directions (inputs net) (mobile_inputs net c) (weighting c);
  do cut <- claimed_ball net c A;
  let P := rescaled asked net c A dim T cut in
  require rows_ascending P else "a row of the network is out of order or out of range";
  Ok P.

Lemma domain_convex c x y r : 0 <= r <= 1 -> in_domain c [hull c] x -> in_domain c [hull c] y ->
  in_domain c [hull c] (on_segment x y r).
Proof.
  intros Hr [(? & [<-|[]] & X) Bx] [(? & [<-|[]] & Y) By]. split.
  - exists (hull c). split; [now left|]. intros i. generalize (X i) (Y i). unfold within, on_segment, minus.
    destruct (nth i _ _) as [[lo|] [hi|]]; simpl; intros [] []; split; auto; nra.
  - intros centre radius E. eapply (norm_convex _ _ _ _ _ r); [easy| |apply (By _ _ E)|apply (Bx _ _ E)]. intros i _.
    unfold apply. rewrite <- dot_linear. apply dot_ext. intros. unfold on_segment, minus. lra.
Qed.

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

(** What links the problem P to the claim. *)
Record poses (net : network) (c : claim) (A : arithmetic) (P : problem) : Prop := {
  posed_well : well_formed P;
  posed_norms : norm_in P = input_norm c /\ norm_out P = output_norm c;
  posed_shape : has_biases P = biases_known net /\ width P 0 = inputs net /\ bits P = precision A;
  posed_uncut : around c = None -> cut_by P = None;
  posed_width : width P (depth P) = length (outputs c);
  posed_hull : forall x, in_domain c (hull c :: union c) x -> in_domain c [hull c] x;
  posed_point : forall b x, possible_biases net b -> in_domain c [hull c] x ->
    point P (values P (scaled_biases net A b) (scaled_input A x));
  posed_defined : forall b x X, contains P X (values P (scaled_biases net A b) (scaled_input A x)) -> defined net b x;
  posed_outputs : forall b x i, (i < length (outputs c))%nat ->
    values P (scaled_biases net A b) (scaled_input A x) (depth P) i
      = apply (outputs c) (evaluate net b x) i * power (- for_outputs A);
  posed_direction : forall x y, pair_in c [hull c] x y -> exists t, norm (norm_in P) (dimension P) t <= 1 /\
    forall i, (i < width P 0)%nat ->
      minus (scaled_input A x) (scaled_input A y) i = distance c x y * power (- for_directions A) * input_tangent P t i }.

Theorem pose_sound asked net c A P : true_answers asked -> pose asked net c A = Ok P -> poses net c A P.
Proof.
  intros True H. step H as Union. step H as Range. step H as Rows%Nat.eqb_eq. step H as Bits%Z.leb_le. step H as Unscaled.
  step H as [dim T] [_ Onto]%directions_sound. step H as cut Cut. step H as Asc. injection H as <-.
  pose proof (rescaled_well_formed _ _ _ _ _ _ _ True Bits Asc) as WF. split; [easy|easy|easy| |apply output_width|..].
  - intros E. unfold claimed_ball in Cut. rewrite E in Cut. now injection Cut as <-.
  - intros x [(part & I & W) B]. split; [|easy]. exists (hull c). split; [now left|]. destruct I as [<-|I]; [easy|].
    apply (inside_sound part); [|easy]. now apply (proj1 (forallb_forall _ _) Union).
  - intros b x B [(? & [<-|[]] & X) Near]. apply scaled_point; auto. intros ball.
    apply (claimed_ball_sound net c A); auto. lia.
  - intros b x X. now apply contained_defined.
  - intros. now apply scaled_outputs.
  - intros x y ([(? & [<-|[]] & X) _] & [(? & [<-|[]] & Y) _] & Same).
    destruct (Onto (input_norm c) _ (fun i => immobile_inputs net c x y i Range X Y (Same i))) as (step & Short & Image).
    rewrite <- Rows in Short. apply unit_multiple in Short as (t & Ball & Multiple). exists t. split; [easy|]. intros j Hj.
    unfold minus, scaled_input. rewrite <- Rmult_minus_distr_r. fold (minus x y j).
    rewrite <- Image, <- (scaled_tangent asked net c A dim T cut) by easy. unfold input_tangent. rewrite <- wdot_scale.
    apply weight_ext; [easy|split; [lia|easy]|]. intros l ->%Multiple. unfold distance. lra.
Qed.

(** The mean value inequality for the linear functional u of C f, where the region X holds the whole domain. *)
Theorem segment_bound net c A P X b x y u t size bound : poses net c A P -> (forall z, point P z -> contains P X z) ->
  possible_biases net b -> in_domain c [hull c] x -> in_domain c [hull c] y -> 0 <= size ->
  (forall i, (i < width P 0)%nat -> minus (scaled_input A x) (scaled_input A y) i = size * input_tangent P t i) ->
  (forall z s, generic P z s t -> sum (length (outputs c)) (fun i => u i * output P s t i) <= bound) ->
  sum (length (outputs c)) (fun i => u i * apply (outputs c) (minus (evaluate net b x) (evaluate net b y)) i)
    * power (- for_outputs A) <= size * bound.
Proof.
  intros Poses Whole Biases Dx Dy Size Along Bound.
  eapply Rle_trans;
    [|apply (mean_value P (scaled_biases net A b) _ _ X (posed_well _ _ _ _ Poses) _ u t size bound (le_n _) Size Along)].
  - rewrite (posed_width _ _ _ _ Poses). one_sum. apply sum_le. intros i Hi. unfold minus at 2.
    rewrite !(posed_outputs _ _ _ _ Poses) by easy. unfold apply.
    rewrite (dot_ext _ _ (fun j => 1 * evaluate net b x j + -1 * evaluate net b y j)), dot_linear
      by (intros; unfold minus; lra). lra.
  - intros r Hr. replace (on_segment _ _ r) with (scaled_input A (on_segment y x r))
      by (extensionality i; unfold on_segment, minus, scaled_input; lra).
    pose proof (posed_point _ _ _ _ Poses b _ Biases (domain_convex c y x r Hr Dy Dx)). auto.
  - rewrite (posed_width _ _ _ _ Poses). intros r s _. apply Bound.
Qed.
