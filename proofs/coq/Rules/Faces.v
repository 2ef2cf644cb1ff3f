(** The rule `faces`: the counterpart of [Faces] in faces.py.

    Without biases and smooth units, multiplying a point by a positive number keeps each phase and each tangent. So
    a generic point may move outward until it meets an end of the box. The origin is generic only if the direction
    moves no ReLU, and then every other point has the same tangents. *)

From Coq Require Import Classical.
From Lip Require Export Rules.Regions.

Section Faces.
  Variable P : problem.

  Definition box_end (i : nat) (upper : bool) : Q :=
    match (if upper then snd else fst) (box P i) with Some q => q | None => 0%Q end.

  Definition conic_unit (k i : nat) : bool :=
    match smooth P k i, bias P k i with None, Exact q => Qeq_bool q 0 | _, _ => false end.

  Definition conic : bool :=
    has_biases P && (if cut_by P then false else true) &&
    every (width P 0) (fun i => ranged P 0 i && has_zero (box P i)) &&
    every (S (depth P)) (fun k => every (width P k) (conic_unit k)).

  Definition sides : list (nat * bool) :=
    filter (fun side => negb (Qeq_bool (box_end (fst side) (snd side)) 0))
      (list_prod (seq 0 (width P 0)) [false; true]).

  (** It is one last place thick, since the end is rounded outward. *)
  Definition face (X : region) (side : nat * bool) : region :=
    let (i, upper) := side in
    let (r, q) := (X O i, box_end i upper) in
    refine P no_hints (replace X 0 i (if upper then with_ends r (qup q (bits P) - 1) (high r)
                                      else with_ends r (low r) (qdown q (bits P) + 1))).

  Definition faces : result (list region) :=
    require (width P 0 <=? 65)%nat && conic && negb (length sides =? 0)%nat
      else "only a small box around the origin has faces, for a ReLU network without biases";
    do X <- root P;
    Ok (map (face X) sides).

  Hypotheses (WF : well_formed P) (Conic : conic = true).

  Lemma conic_inputs i : (i < width P 0)%nat -> Q2R (box_end i false) <= 0 <= Q2R (box_end i true) /\
    forall v, within (box P i) v <-> Q2R (box_end i false) <= v <= Q2R (box_end i true).
  Proof.
    intros Hi. pose proof Conic as [[_ I]%andb_prop _]%andb_prop.
    apply (proj1 (every_true _ _) I), andb_prop in Hi as [R Z].
    unfold box_end. destruct (ranged_inputs P WF i R) as (l & h & E). rewrite E in *. split; [|easy].
    apply andb_prop in Z as [L%Qle_bool_iff%Qle_Rle H%Qle_bool_iff%Qle_Rle]. now rewrite Q2R_zero in *.
  Qed.

  Lemma conic_units k i : is_unit P k i -> smooth P k i = None /\ real_value (bias P k i) = 0.
  Proof.
    intros [Hk Hi]. pose proof Conic as [_ U]%andb_prop. rewrite every_true in U.
    apply (proj1 (every_true _ _) (U k ltac:(lia))) in Hi. unfold conic_unit in Hi.
    destruct (smooth P k i), (bias P k i); try easy. apply Qeq_bool_iff, Qeq_eqR in Hi. now rewrite Q2R_zero in Hi.
  Qed.

  Definition in_ends (x : vector) : Prop :=
    forall i, (i < width P 0)%nat -> Q2R (box_end i false) <= x i <= Q2R (box_end i true).

  Lemma conic_point z : point P z <-> in_ends (z O) /\ forall k i, is_unit P (S k) i ->
    z (S k) i = wdot (weight P (S k) i) (fun j => activate P k j (z k j)).
  Proof.
    pose proof Conic as [[[Biases Uncut]%andb_prop _]%andb_prop _]%andb_prop. split.
    - intros [Box _ Affine]. split; [intros i Hi; now apply conic_inputs, Box|]. intros k i U.
      rewrite Affine, (proj2 (conic_units _ _ U)) by easy. lra.
    - intros [Box Affine]. split; [intros i Hi; now apply conic_inputs, Box|intros B E; now rewrite E in Uncut|].
      intros k i U _. rewrite Affine, (proj2 (conic_units _ _ U)) by easy. lra.
  Qed.

  Lemma generic_scaled z s t c : generic P z s t -> 0 < c -> in_ends (fun i => c * z O i) ->
    generic P (fun k i => c * z k i) s t.
  Proof.
    intros [[_ Affine]%conic_point Slopes Still] C Box. split.
    - apply conic_point. split; [easy|]. intros k i U. rewrite Affine, <- wdot_scale by easy. apply weight_ext; auto.
      intros j [N _]%(unit_before _ _ _ _ U)%conic_units. unfold activate. rewrite N.
      destruct (relu P k j); cases; nra.
    - intros k i U. specialize (Slopes k i U). unfold unit_slope in *. rewrite (proj1 (conic_units _ _ U)) in *.
      destruct (relu P k i); [|easy]. destruct Slopes as [[]|[]]; [left|right]; split; nra.
    - intros k i U R Z. apply Still; auto. nra.
  Qed.

  Lemma first_exit x : in_ends x -> forall n, (n <= width P 0)%nat -> (forall i, (i < n)%nat -> x i = 0) \/
    exists c i upper, 0 < c /\ (i < n)%nat /\ x i <> 0 /\ c * x i = Q2R (box_end i upper) /\
      forall j, (j < n)%nat -> Q2R (box_end j false) <= c * x j <= Q2R (box_end j true).
  Proof.
    intros Box. induction n; intros Hn; [now left|]. specialize (IHn ltac:(lia)).
    assert (Zero : forall j, (j < S n)%nat -> Q2R (box_end j false) <= 0 <= Q2R (box_end j true))
      by (intros j ?; apply (proj1 (conic_inputs j ltac:(lia)))).
    assert (Last : forall good : nat -> Prop, good n -> (forall j, (j < n)%nat -> good j) -> forall j, (j < S n)%nat ->
      good j)
      by (intros good ? G j ?; destruct (Nat.eq_dec j n) as [->|]; [|apply G; lia]; easy).
    pose proof (Box n Hn) as Bn. pose proof (Zero n (le_n _)) as Zn. destruct (Req_dec (x n) 0) as [Z|N].
    { destruct IHn as [|(c & i & upper & ? & ? & ? & ? & ?)]; [left; now apply Last|right]. exists c, i, upper.
      do 4 (split; [auto|]). apply Last; [rewrite Z; lra|easy]. }
    right. set (side := if Rlt_dec 0 (x n) then true else false). set (d := Q2R (box_end n side) / x n).
    assert (D : d * x n = Q2R (box_end n side)) by (unfold d; now field).
    assert (Reach : 0 < d /\ forall c, 0 < c <= d -> Q2R (box_end n false) <= c * x n <= Q2R (box_end n true)).
    { clearbody d. unfold side in D. destruct (Rlt_dec 0 (x n)); [|assert (x n < 0) by lra]; repeat split; nra. }
    destruct Reach as [? Reach].
    destruct IHn as [All|(c & i & upper & ? & ? & ? & ? & Within)]; [|destruct (Rle_dec c d)].
    - exists d, n, side. do 4 (split; [auto|]). apply Last; [apply Reach; lra|]. intros j Hj.
      rewrite (All j Hj), Rmult_0_r. auto.
    - exists c, i, upper. do 4 (split; [auto|]). apply Last; auto.
    - exists d, n, side. do 4 (split; [auto|]). apply Last; [apply Reach; lra|]. intros j Hj.
      specialize (Within j Hj). specialize (Zero j ltac:(lia)). destruct (Rle_dec 0 (x j)); split; nra.
  Qed.

  Lemma generic_origin z s t x : generic P z s t -> (forall i, (i < width P 0)%nat -> z O i = 0) -> in_ends x ->
    exists z' s', generic P z' s' t /\ z' O = x /\
      forall k i, is_unit P k i -> tangent P s' (input_tangent P t) k i = tangent P s (input_tangent P t) k i.
  Proof.
    intros [[_ Affine]%conic_point Slopes Still] Origin Box. set (z' := values P (fun _ _ => 0) x).
    set (s' k i := if relu P k i then if Rlt_dec 0 (z' k i) then 1 else 0 else 1).
    assert (Zero : forall k i, is_unit P k i -> z k i = 0).
    { induction k; intros i U; [apply Origin, U|].
      rewrite Affine, (weight_ext P _ _ _ (fun j => 0 * 0)), wdot_scale; auto; [lra|].
      intros j Uj%(unit_before _ _ _ _ U). unfold activate. rewrite (proj1 (conic_units _ _ Uj)), IHk by easy.
      destruct (relu P k j); cases; lra. }
    assert (Same : forall k i, is_unit P k i ->
      tangent P s' (input_tangent P t) k i = tangent P s (input_tangent P t) k i).
    { induction k; intros i U; [easy|]. cbn [tangent]. apply weight_ext; auto.
      intros j Uj%(unit_before _ _ _ _ U). rewrite IHk by easy.
      specialize (Slopes k j Uj). unfold unit_slope, s' in *. rewrite (proj1 (conic_units _ _ Uj)) in Slopes.
      destruct (relu P k j) eqn:R; [rewrite (Still k j) by auto; lra|now rewrite Slopes]. }
    exists z', s'. split; [split|easy].
    - apply conic_point. split; [easy|]. intros. apply Rplus_0_r.
    - intros k i U. unfold unit_slope, s'. rewrite (proj1 (conic_units _ _ U)).
      destruct (relu P k i); [destruct (Rlt_dec _ _)|]; lra.
    - intros k i U R _. rewrite Same; auto.
  Qed.

  Lemma generic_on_side z s t : generic P z s t -> sides <> [] ->
    exists z' s' i upper, generic P z' s' t /\ In (i, upper) sides /\ z' O i = Q2R (box_end i upper) /\
      forall j, (j < width P (depth P))%nat -> output P s' t j = output P s t j.
  Proof.
    intros Gen Some. pose proof Gen as [[Box _]%conic_point _ _].
    destruct (first_exit _ Box _ (le_n _)) as [Origin|(c & i & upper & C & Hi & N & At & Within)].
    - destruct sides as [|[i upper] ?] eqn:E; [easy|].
      destruct (generic_origin z s t (set (fun _ => 0) i (Q2R (box_end i upper))) Gen Origin)
        as (z' & s' & ? & At & Same).
      { intros j [? _]%conic_inputs. unfold set. destruct (Nat.eqb_spec j i) as [->|], upper; lra. }
      exists z', s', i, upper. rewrite At. unfold set. rewrite Nat.eqb_refl. do 3 (split; [auto with datatypes|]).
      intros. now apply Same.
    - exists (fun k i => c * z k i), s, i, upper. split; [now apply generic_scaled|]. split; [|easy].
      apply filter_In. split; [apply in_prod; [apply in_seq; lia|destruct upper; simpl; auto]|]. simpl.
      destruct (qeq_spec (box_end i upper) 0) as [Z|]; [rewrite Q2R_zero in Z; nra|easy].
  Qed.
End Faces.

(** The faces together have all the tangents of the whole domain. *)
Theorem faces_cover P Ys z s t : well_formed P -> faces P = Ok Ys -> generic P z s t ->
  exists Y z' s', In Y Ys /\ generic P z' s' t /\ contains P Y z' /\
    forall j, (j < width P (depth P))%nat -> output P s' t j = output P s t j.
Proof.
  intros WF H Gen. step H as [[_ Conic]%andb_prop Some]%andb_prop. step H as X Root. injection H as <-.
  destruct (generic_on_side P WF Conic z s t Gen) as (z' & s' & i & upper & Gen' & I & At & Same);
    [now destruct (sides P)|].
  exists (face P X (i, upper)), z', s'. split; [now apply in_map|]. split; [easy|]. split; [|easy].
  pose proof (generic_point _ _ _ _ Gen') as Point. pose proof (root_contains P z' WF Point X Root) as C.
  apply refine_contains, replace_contains; auto. apply filter_In in I as [[[_ Hi]%in_seq _]%in_prod_iff _].
  destruct (C O i) as [Ph Range]; [split; [lia|easy]|]. pose proof (bits_nonneg P WF) as Bits.
  pose proof (qdown_spec (box_end P i upper) _ Bits). pose proof (qdown_spec (- box_end P i upper) _ Bits).
  pose proof (b2z_range (qloses (box_end P i upper) (bits P))).
  pose proof (b2z_range (qloses (- box_end P i upper) (bits P))).
  destruct upper; (split; [exact Ph|]); intros ?%Range; cbn [low high with_ends]; unfold qup;
    autorewrite with real in *;
    rewrite At in *; lra.
Qed.
