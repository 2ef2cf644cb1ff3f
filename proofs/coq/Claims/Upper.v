(** The upper bound: pose the problem, walk the proof, and apply the mean value inequality. *)

From Lip Require Export Claims.Homogeneous Rules.Tree.

Definition check_posed (leaves : list (string * leaf)) (asked : answers) (net : network) (c : claim)
    (choices proof : json) : result unit :=
  do A <- read_arithmetic net choices;
  do P <- pose asked net c A;
  do X <- root P;
  check_tree leaves P (scale (for_directions A - for_outputs A) (upper c)) X proof.

Definition check_upper (leaves : list (string * leaf)) (asked : answers) (net : network) (c : claim)
    (choices proof : json) : result unit :=
  require Qle_bool 0 (upper c) else "the upper bound is negative";
  do pairs <- mapping choices;
  do (net, c) <- match lookup "homogeneous" pairs with Some sizes => homogenised net c sizes | None => Ok (net, c) end;
  check_posed leaves asked net c (Mapping (filter (fun p => negb (fst p == "homogeneous")) pairs)) proof.

Lemma posed_sound leaves asked net c choices proof : Forall (fun named => sound_leaf (snd named)) leaves ->
  true_answers asked -> check_posed leaves asked net c choices proof = Ok tt -> upper_bound_holds net c.
Proof.
  intros Leaves True H b x y Biases (Dx & Dy & Same). step H as A _. step H as P Poses%(pose_sound _ _ _ _ _ True).
  step H as X Root. pose proof (posed_well _ _ _ _ Poses) as WF. apply (posed_hull _ _ _ _ Poses) in Dx, Dy.
  pose proof (fun z Point => root_contains P z WF Point X Root) as Whole.
  split; [now apply (posed_defined _ _ _ _ Poses b x X), Whole, Poses|].
  destruct (posed_direction _ _ _ _ Poses x y) as (t & Ball & Along); [easy|]. unfold change.
  destruct (supporting (output_norm c) (length (outputs c)) (apply (outputs c) (minus (evaluate net b x) (evaluate net b y))))
    as (u & Attains & Under).
  eapply Rle_trans; [apply Attains|]. apply Rmult_le_reg_r with (power (- for_outputs A)); [apply power_pos|].
  eapply Rle_trans; [eapply (segment_bound net c A P X b x y u t); try exact Along; auto|].
  - apply Rmult_le_pos; [apply norm_nonneg|apply Rlt_le, power_pos].
  - intros z s Gen. eapply Rle_trans; [apply Under|].
    rewrite <- (posed_width _ _ _ _ Poses), <- (proj2 (posed_norms _ _ _ _ Poses)).
    apply (tree_bounds leaves P _ Leaves WF X proof z s t H Gen); [apply Whole, Gen|easy].
  - rewrite scale_real, power_minus. right.
    transitivity (Q2R (upper c) * distance c x y * power (- for_outputs A)
                  * (power (for_directions A) * power (- for_directions A))); [|rewrite power_cancel]; lra.
Qed.

Theorem upper_sound leaves asked net c choices proof : Forall (fun named => sound_leaf (snd named)) leaves ->
  true_answers asked -> check_upper leaves asked net c choices proof = Ok tt -> upper_bound_holds net c.
Proof.
  intros Leaves True H. step H as Sign%Qle_bool_iff%Qle_Rle. rewrite Q2R_zero in Sign. step H as pairs _.
  step H as [net' c'] E. apply posed_sound in H; auto.
  destruct (lookup _ pairs); [now apply homogenised_sound in E|now injection E as -> ->].
Qed.
