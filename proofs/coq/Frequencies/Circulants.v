(** Semidefiniteness of a stencil, one frequency at a time: the counterpart of circulants.py.

    The blocks are computed with rounded roots of unity, and what that can hide is taken off their diagonals. *)

From Lip Require Import Algebra.Powers Algebra.Dominance.
From Lip Require Export Frequencies.Roots.

(** The real part of p* (X + i Y)^- p. *)
Definition hermitian (n : nat) (x y : nat -> vector) (p : complex) : R :=
  \sum_(a < n) \sum_(b < n) (x a b * (re p a * re p b + im p a * im p b) + y a b * (re p a * im p b - im p a * re p b)).

Lemma block_hermitian n s angle p : block_form n n s angle p p
  = hermitian n (fun a b => \sum_(t <- s) IZR (snd t a b) * cos (angle (fst t)))
                (fun a b => \sum_(t <- s) IZR (snd t a b) * sin (angle (fst t))) p.
Proof.
  unfold block_form, turned, hermitian. rewrite sum_of_swap. termwise a _. rewrite sum_of_swap. termwise b _.
  termwise t _. unfold matrix. lra.
Qed.

(** * One block, known up to an error in each entry *)

Definition allowance (n : nat) (error : matrix) : nat -> Z :=
  memo n (fun a => 2 * zsum n (fun b => error a b + error b a))%Z.
Definition real_part (n : nat) (spare : nat -> Z) (x : matrix) : matrix :=
  stored n n (fun a b => x a b + x b a - diagonal spare a b)%Z.
Definition imaginary_part (y : matrix) : matrix := fun a b => (y a b - y b a)%Z.

Lemma real_part_symmetric n spare x : is_symmetric n (real_part n spare x).
Proof. intros a b _ _. unfold real_part, stored, memo. rewrite diagonal_symmetric. lia. Qed.

Lemma rounded_block n (x y : nat -> vector) (x' y' error : matrix) p :
  (forall a b, (a < n)%nat -> (b < n)%nat ->
     Rabs (x a b - IZR (x' a b)) <= IZR (error a b) /\ Rabs (y a b - IZR (y' a b)) <= IZR (error a b)) ->
  let real := real_part n (allowance n error) x' in
  0 <= quadratic n real (im p) + 2 * between n n (imaginary_part y') (re p) (im p) + quadratic n real (re p) ->
  0 <= hermitian n x y p.
Proof.
  intros Near real. set (c := re p). set (s := im p).
  assert (Real : forall v, quadratic n real v = 2 * between n n x' v v
                   - 2 * (\sum_(a < n) \sum_(b < n) IZR (error a b) * (v a * v a + v b * v b))).
  { intros. rewrite between_quadratic.
    transitivity (between n n x' v v + between n n (flipped x') v v - between n n (diagonal (allowance n error)) v v).
    - unfold between. termwise a _. termwise b _. unfold real, real_part, stored, memo, flipped. autorewrite with real.
      lra.
    - rewrite between_flipped, between_diagonal.
      enough (\sum_(a < n) IZR (allowance n error a) * v a * v a
              = 2 * (\sum_(a < n) \sum_(b < n) IZR (error a b) * (v a * v a))
                + 2 * (\sum_(a < n) \sum_(b < n) IZR (error b a) * (v a * v a))) as ->.
      + rewrite (sum_of_swap _ _ (fun a b => IZR (error b a) * _)), <- Rmult_plus_distr_l. f_equal; [lra|].
        f_equal. termwise a _. termwise b _. lra.
      + termwise a _. unfold allowance, memo. rewrite mult_IZR, zsum_of. termwise b _. rewrite plus_IZR. lra. }
  replace (between n n _ c s) with (between n n y' c s - between n n y' s c).
  2: { rewrite <- (between_flipped n n y' s c). unfold between. termwise a _. termwise b _.
       unfold imaginary_part, flipped. rewrite minus_IZR. lra. }
  rewrite !Real. intros H. apply Rmult_le_reg_l with 2; [lra|]. rewrite Rmult_0_r. eapply Rle_trans; [apply H|].
  unfold hermitian, between. fold c s. termwise a A%in_below. termwise b B%in_below.
  destruct (Near a b A B) as [X%abs_le Y%abs_le].
  assert (Pair : forall d e u v, - e <= d <= e -> 0 <= 2 * d * u * v + e * (u * u + v * v)).
  { clear. intros. pose proof (Rle_0_sqr (u + v)). pose proof (Rle_0_sqr (u - v)). unfold Rsqr in *. nra. }
  pose proof (Pair _ _ (c a) (c b) X). pose proof (Pair _ _ (s a) (s b) X).
  pose proof (Pair _ _ (c a) (s b) Y). pose proof (Pair _ _ (- s a) (c b) Y). lra.
Qed.

(** Entries that are rounded down, times rounded roots, and rounded down again. *)
Lemma rounded_sum count (exact root : vector) (entry near_root : nat -> Z) :
  (forall t, IZR (entry t) <= exact t < IZR (entry t) + 1 /\ -1 <= root t <= 1 /\ near (near_root t) (root t)) ->
  Rabs (\sum_(t < count) exact t * root t - IZR (down (zinner count near_root entry) root_bits))
  <= IZR (up (zsum count (fun t => Z.abs (entry t))) root_bits + (Z.of_nat count + 1)).
Proof.
  intros H. assert (Bits : (0 <= root_bits)%Z) by easy. pose proof (two_pos _ Bits).
  pose proof (down_spec (zinner count near_root entry) _ Bits).
  pose proof (b2z_range (loses (zinner count near_root entry) root_bits)).
  pose proof (up_ge (zsum count (fun t => Z.abs (entry t))) _ Bits).
  assert (Rabs (two root_bits * (\sum_(t < count) exact t * root t) - IZR (zinner count near_root entry))
          <= IZR (zsum count (fun t => Z.abs (entry t))) + \sum_(t < count) two root_bits) as E%abs_le.
  { unfold zinner. rewrite !zsum_of. gathered. apply sum_of_below. intros t _. destruct (H t) as (X & R & N%Rabs_def2).
    rewrite mult_IZR, abs_IZR. assert (-1 <= (exact t - IZR (entry t)) * root t <= 1) by nra. clear H. cases; nra. }
  rewrite sum_of_const, seq_length in E. rewrite !plus_IZR, <- INR_IZR_INZ. clear H. apply abs_le.
  split; apply Rmult_le_reg_l with (two root_bits); nra.
Qed.

(** * All the blocks *)

Section Blocks.
  Variables (factor_bits : Z) (T : torus) (n : nat) (s : stencil).

  Definition is_real (k : cell) : bool := vanishes T (k - - k).

  (** The check of one frequency's block. *)
  Definition block_check (root : cell -> cell -> Z * Z) : cell -> sealed -> result sealed :=
    let (count, tap) := (length s, of_list (origin, fun _ _ => 0%Z) s) in
    let shift := memo n (fun a => (root_bits - bit_length (Z.abs (snd (tap O) a a))) / 2)%Z in
    let balanced := memo count (fun t => stored n n (fun a b => Z.shiftl (snd (tap t) a b) (shift a + shift b))) in
    let error := stored n n (fun a b =>
      up (zsum count (fun t => Z.abs (balanced t a b))) root_bits + (Z.of_nat count + 1))%Z in
    let spare := allowance n error in
    let by_row := memo n (fun a => pack_dense count n (fun t => balanced t a)) in
    fun k hints =>
      let part (side : Z * Z -> Z) :=
        let roots := memo count (fun t => side (root k (fst (tap t)))) in
        memo n (fun a => let sums := vecmat n count roots (by_row a) in memo n (fun b => down (sums b) root_bits)) in
      let real := real_part n spare (part fst) in
      require_psd factor_bits
        (if is_real k then triangle_of n real else triangle_of (n + n) (blocks n real (imaginary_part (part snd)) real))
        hints.

  Lemma real_sine k o : is_real k = true -> sin (angle T k o) = 0.
  Proof.
    intros E%vanishes_spec. destruct (angle_wrap T k o) as [m M], (angle_wrap T (- k) o) as [m' M'].
    rewrite E, M', !(angle_swap T _ o), angle_opp in M. apply (f_equal sin) in M. rewrite !sin_turns, sin_neg in M.
    rewrite angle_swap. lra.
  Qed.

  Lemma block_check_sound root k hints rest p : roots T = Ok root -> block_check root k hints = Ok rest ->
    0 <= block_form n n s (angle T k) p p.
  Proof.
    intros Root. unfold block_check. set (tap := of_list (origin, fun _ _ => 0%Z) s).
    set (shift := memo n (fun a => (root_bits - bit_length (Z.abs (snd (tap O) a a))) / 2)%Z). clearbody shift.
    intros Psd. set (error := stored n n _) in Psd.
    set (exact f a b := \sum_(t < length s) IZR (snd (tap t) a b) * power (shift a + shift b)
      * f (angle T k (fst (tap t)))).
    set (q := {| re a := re p a / power (shift a); im a := im p a / power (shift a) |}).
    replace (block_form _ _ _ _ _ _) with (hermitian n (exact cos) (exact sin) q).
    2: { rewrite block_hermitian. unfold hermitian, exact. termwise a _. termwise b _.
         rewrite <- !(sum_of_nth _ (origin, fun _ _ => 0%Z) s). termwise t _. cbn [q re im]. rewrite power_add.
         pose proof (power_pos (shift a)). pose proof (power_pos (shift b)). unfold tap, of_list. field. lra. }
    set (x := @memo (nat -> Z) n _) in Psd. set (y := @memo (nat -> Z) n _) in Psd.
    assert (Near : forall a b, (b < n)%nat -> Rabs (exact cos a b - IZR (x a b)) <= IZR (error a b) /\
                                              Rabs (exact sin a b - IZR (y a b)) <= IZR (error a b)).
    { intros a b B. unfold x, y, error, stored, memo. rewrite !vecmat_dense by easy.
      split; apply rounded_sum; intros t; (split; [apply shiftl_bounds|]);
        (split; [apply COS_bound || apply SIN_bound|now apply roots_sound]). }
    clearbody x y error. pose proof (real_part_symmetric n (allowance n error) x) as Same.
    destruct (is_real k) eqn:Real.
    - apply (rounded_block n _ _ x (fun _ _ => 0%Z) error).
      + intros a b _ [X _]%(Near a). split; [easy|]. replace (exact sin a b) with 0; [clear - X; cases; lra|].
        symmetry. apply sum_of_zero. intros. rewrite real_sine by easy. lra.
      + replace (between _ _ _ _ _) with 0 by (symmetry; do 2 (apply sum_of_zero; intros); cbn; lra).
        pose proof (require_psd_quadratic _ _ _ _ _ Same Psd) as H.
        pose proof (H (re q)). pose proof (H (im q)). lra.
    - apply (rounded_block n _ _ x y error); [auto|].
      apply require_psd_quadratic with (x := fun i => if (i <? n)%nat then im q i else re q (i - n)%nat) in Psd;
        [|now apply blocks_symmetric].
      rewrite quadratic_blocks in Psd.
      replace (pairing n _ _) with (between n n (imaginary_part y) (re q) (im q)) in Psd; [easy|].
      unfold between, pairing, reals. rewrite <- sum_of_seq. termwise a _. rewrite <- sum_of_seq. termwise b _. lra.
  Qed.

  (** Opposite frequencies have conjugate blocks, so one of the two is enough. *)
  Definition frequencies : list cell := filter (fun k => flat T k <=? flat T (wrap T (- k)))%Z (cells T).

  Lemma half_enough : (forall k p, In k frequencies -> 0 <= block_form n n s (angle T k) p p) ->
    semidefinite_blocks T n s.
  Proof.
    intros H k p.
    assert (Wrap : forall k p, block_form n n s (angle T (wrap T k)) p p = block_form n n s (angle T k) p p).
    { intros. unfold block_form, turned. termwise t _. destruct (angle_wrap T k0 (fst t)) as [m ->].
      now rewrite cos_turns, sin_turns. }
    assert (Opposite : forall k, wrap T (- wrap T k) = wrap T (- k)).
    { intros j. destruct (wrap_turns T j) as [m ->]. apply (periodic_by T _ (- m)); [apply wrap_periodic|ring]. }
    destruct (Z.le_ge_cases (flat T (wrap T k)) (flat T (wrap T (- k)))).
    - rewrite <- Wrap. apply H, filter_In. rewrite in_cells, wrap_inside, Opposite. lia.
    - eapply Rle_trans; [apply (H (wrap T (- k)) {| re := re p; im a := - im p a |})|].
      + apply filter_In. rewrite in_cells, wrap_inside, Opposite. replace (- - k)%cell with k by ring. lia.
      + rewrite Wrap. unfold block_form, turned. termwise t _. termwise a _. termwise b _.
        rewrite !(angle_swap T _ (fst t)), angle_opp, cos_neg, sin_neg. cbn [re im]. lra.
  Qed.

  (** Each frequency with its factor, if its block is large enough to need one, and the sealed matrices left. *)
  Fixpoint dealt (ks : list cell) (hints : sealed) : list (cell * sealed) * sealed :=
    match ks with
    | [] => ([], hints)
    | k :: ks =>
        let needed := if ((if is_real k then n else n + n) <=? 16)%nat then O else 1%nat in
        let (tasks, rest) := dealt ks (skipn needed hints) in ((k, firstn needed hints) :: tasks, rest)
    end.

  Lemma dealt_all ks : forall hints, map fst (fst (dealt ks hints)) = ks.
  Proof.
    induction ks as [|k ks IH]; intros; [easy|]. cbn [dealt]. set (later := skipn _ _). specialize (IH later).
    destruct dealt. simpl in *. now f_equal.
  Qed.

  (** The first tap has the offset 0. *)
  Definition require_psd_on_torus (hints : sealed) : result sealed :=
    require (16 <=? factor_bits)%Z && (factor_bits <=? 62)%Z else "a step on a torus needs factor_bits from 16 to 62";
    do root <- roots T;
    let check := block_check root in
    let (tasks, rest) := dealt frequencies hints in
    let task := of_list (origin, []) tasks in
    let outcome := parallel (length tasks) (fun i => check (fst (task i)) (snd (task i))) in
    do _ <- each outcome (seq 0 (length tasks));
    Ok rest.

  Theorem require_psd_on_torus_sound hints rest : require_psd_on_torus hints = Ok rest -> semidefinite_blocks T n s.
  Proof.
    intros H. step H as _. step H as root Root. apply half_enough. intros k p. rewrite <- (dealt_all frequencies hints).
    cbv zeta in H. destruct dealt as [tasks ?]. step H as outcomes All.
    intros (task & <- & (i & I & <-)%(In_nth _ _ (origin, [])))%in_map_iff.
    apply (each_nth _ _ _ O [] i) in All; [|now rewrite seq_length]. rewrite seq_nth in All by easy.
    now apply (block_check_sound _ _ _ _ p Root) in All.
  Qed.
End Blocks.
