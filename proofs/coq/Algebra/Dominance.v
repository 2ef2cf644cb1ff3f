(** Semidefiniteness from a proposed factor.

    The matrix is scaled by powers of two and rounded down to B. If B - U Uᵀ is diagonally dominant,
    with room for an error below 1 in each entry, the matrix is semidefinite, whatever U is. *)

From Coq Require Import List ZArith Reals Lra Lia.
From Lip Require Import Base.Matrices Algebra.Triangles Algebra.Powers.
Import ListNotations.
Open Scope R_scope.

(** * The product U Uᵀ *)

Fixpoint product_from (sum : Z) (a b : list Z) : Z :=
  match a, b with
  | c :: a, d :: b => product_from (if is_zero c then sum else sum + c * d)%Z a b
  | _, _ => sum
  end.

(** Minus the products of [a] with the rows of [u], each of which starts one place later. *)
Fixpoint products (a : list Z) (u : triangle) : list Z :=
  match u with
  | [] => []
  | row :: u => (- product_from 0 a row)%Z :: products (tl a) u
  end.

Fixpoint added (x y : list R) : list R :=
  match x, y with
  | v :: x, w :: y => v + w :: added x y
  | [], _ => y
  | _, [] => x
  end.

(** Uᵀx *)
Fixpoint image (u : triangle) (x : list R) : list R :=
  match u, x with
  | row :: u, v :: x => added (map (fun c => IZR c * v) row) (0 :: image u x)
  | _, _ => []
  end.

Lemma inner_added a x y : inner a (added x y) = inner a x + inner a y.
Proof. revert x y; induction a; intros [|v x] [|w y]; simpl; rewrite ?IHa; lra. Qed.

Lemma product_from_sound sum a b v :
  IZR (product_from sum a b) * v = IZR sum * v + inner a (map (fun c => IZR c * v) b).
Proof.
  revert sum b; induction a as [|c a IH]; intros sum [|d b]; simpl; try lra.
  rewrite IH. unfold is_zero. destruct (Z.eqb_spec c 0); subst; rewrite ?plus_IZR, ?mult_IZR; lra.
Qed.

Lemma inner_products a u x : inner (products a u) x = - inner a (image u x).
Proof.
  revert a x; induction u as [|row u IH]; intros a [|v x]; simpl; rewrite ?inner_nil; try lra.
  rewrite IH, inner_added, inner_cons, opp_IZR. pose proof (product_from_sound 0 a row v). lra.
Qed.

Lemma squares_added a v y :
  squares (added (map (fun c => IZR c * v) a) y)
  = v * inner a (map (fun c => IZR c * v) a) + 2 * v * inner a y + squares y.
Proof.
  assert (E : forall b, squares (map (fun c => IZR c * v) b) = v * inner b (map (fun c => IZR c * v) b))
    by (induction b; simpl; rewrite ?IHb; lra).
  revert y; induction a; intros [|w y]; simpl; rewrite ?IHa, ?E; lra.
Qed.

(** * The same products, in machine words *)

(** The entries that are not 0 of a row that starts at column j. *)
Fixpoint placed (j : nat) (a : list Z) : zrow :=
  match a with
  | [] => []
  | c :: a => if is_zero c then placed (S j) a else (j, c) :: placed (S j) a
  end.

Definition pack_triangle (u : triangle) : packed :=
  let rows := of_list [] u in pack (length u) (fun i => placed i (rows i)).

(** [products] for the rows of A from k on. *)
Definition packed_products (A : packed) (k : nat) (a : list Z) : list Z :=
  let entries := of_list 0%Z a in
  let found := matvec A (fun j => if (j <? k)%nat then 0%Z else entries (j - k)%nat) in
  map (fun i => - found i)%Z (seq k (packed_rows A - k)).

Lemma zdot_placed v b : forall a j s, (forall i, v (j + i)%nat = nth i a 0%Z) ->
  product_from s a b = (s + zdot (placed j b) v)%Z.
Proof.
  induction b as [|d b IH]; intros a j s V; [destruct a; simpl; lia|].
  assert (T : forall i, v (S j + i)%nat = nth i (tl a) 0%Z).
  { intros i. rewrite Nat.add_succ_comm, V. now destruct a, i. }
  specialize (V O). rewrite Nat.add_0_r in V. cbn [placed]. unfold is_zero.
  destruct a as [|c a]; cbn [product_from nth tl] in *.
  - specialize (IH [] _ s T). replace (product_from s [] b) with s in IH by easy.
    destruct (Z.eqb_spec d 0); cbn [zdot]; nia.
  - rewrite (IH _ _ _ T). unfold is_zero. destruct (Z.eqb_spec d 0), (Z.eqb_spec c 0); cbn [zdot]; nia.
Qed.

Lemma products_placed v u : forall a above, (forall i, v (length above + i)%nat = nth i a 0%Z) ->
  map (fun i => - zdot (placed i (nth i (above ++ u) [])) v)%Z (seq (length above) (length u)) = products a u.
Proof.
  induction u as [|row u IH]; intros a above V; [easy|]. cbn [length seq map products]. f_equal.
  - now rewrite nth_middle, (zdot_placed v row a _ _ V).
  - rewrite <- (IH _ (above ++ [row])); rewrite last_length; [now rewrite <- app_assoc|].
    intros i. rewrite Nat.add_succ_comm, V. now destruct a, i.
Qed.

(** From its row k on, A is u. *)
Definition stores (A : packed) (k : nat) (u : triangle) : Prop :=
  exists above, A = pack_triangle (above ++ u) /\ k = length above.

Lemma packed_products_equal A k u a : stores A k u -> packed_products A k a = products a u.
Proof.
  intros (above & -> & ->). unfold packed_products. cbn [packed_rows pack_triangle].
  replace (length (above ++ u) - length above)%nat with (length u) by (rewrite app_length; lia).
  apply products_placed. intros i. destruct (Nat.ltb_spec (length above + i) (length above)); [lia|].
  unfold of_list. f_equal. lia.
Qed.

(** The rows above k cost time in each product, so drop them now and then. *)
Definition repacked (A : packed) (k : nat) (u : triangle) : packed * nat :=
  if (k <? 128)%nat then (A, k) else (pack_triangle u, O).

Lemma stores_next A k row u : stores A k (row :: u) -> stores (fst (repacked A (S k) u)) (snd (repacked A (S k) u)) u.
Proof.
  intros (above & -> & ->). unfold repacked. destruct Nat.ltb; [|now exists []].
  exists (above ++ [row]). now rewrite <- app_assoc, last_length.
Qed.

(** * Dominance of B - U Uᵀ, row by row *)

Definition total (a : list Z) : Z := fold_left Z.add a 0%Z.

(** [owed] holds what each diagonal entry owes to the rows above it. *)
Fixpoint dominant (room : Z) (owed : list Z) (A : packed) (k : nat) (b u : triangle) : bool :=
  match b, u with
  | row :: b, factor :: rest =>
      let residual := add_rows row (packed_products A k factor) in
      let sizes := map Z.abs (tl residual) in
      let next := repacked A (S k) rest in
      (room + hd 0 owed + total sizes <=? hd 0 residual)%Z
      && dominant room (add_rows sizes (tl owed)) (fst next) (snd next) b rest
  | [], [] => true
  | _, _ => false
  end.

Lemma total_cons c a : total (c :: a) = (c + total a)%Z.
Proof.
  unfold total. rewrite !fold_symmetric by (intros; lia). easy.
Qed.

Lemma off_diagonal v a x :
  - (IZR (total (map Z.abs a)) * (v * v) + inner (map Z.abs a) (map Rsqr x)) <= 2 * v * inner a x.
Proof.
  revert x; induction a as [|c a IH]; intros x; [cbn; lra|].
  cbn [map]. rewrite total_cons, plus_IZR, abs_IZR. destruct x as [|w x]; simpl.
  - specialize (IH []). simpl in IH. rewrite !inner_nil in IH. pose proof (Rabs_pos (IZR c)). nra.
  - specialize (IH x). rewrite abs_IZR. unfold Rsqr at 1.
    pose proof (Rle_0_sqr (v + w)). pose proof (Rle_0_sqr (v - w)). unfold Rsqr in H, H0.
    unfold Rabs; destruct Rcase_abs; nra.
Qed.

Lemma dominant_sound room owed A k b u x :
  dominant room owed A k b u = true -> stores A k u -> length x = length b ->
  IZR room * squares x + inner owed (map Rsqr x) + squares (image u x) <= quad b x.
Proof.
  revert owed A k u x; induction b as [|row b IH]; intros owed A k [|factor u] [|v x] H K L; try easy.
  - simpl. rewrite inner_nil. lra.
  - cbn [dominant] in H. rewrite (packed_products_equal _ _ _ _ K) in H. set (residual := add_rows row _) in H.
    apply andb_prop in H as [D%Z.leb_le%IZR_le H].
    apply (IH _ _ _ _ x) in H; [|exact (stores_next _ _ _ _ K)|simpl in L; lia].
    rewrite inner_plus in H. rewrite !plus_IZR in D.
    pose proof (off_diagonal v (tl residual) x) as O.
    assert (E : forall y, inner row y = inner residual y + inner factor (image (factor :: u) y))
      by (intros; unfold residual; rewrite inner_plus, inner_products; lra).
    clearbody residual. rewrite quad_cons, !E. cbn [image map squares].
    rewrite squares_added, !inner_added, !inner_cons, !inner_nil.
    replace (image u []) with (@nil R) by now destruct u. rewrite inner_nil.
    pose proof (product_from_sound 0 factor factor v) as P.
    pose proof (product_from_sound 0 factor factor 1) as P1.
    replace (inner factor (map (fun c => IZR c * v) factor)) with (IZR (product_from 0 factor factor) * v) by lra.
    replace (inner factor (map (fun c => IZR c * 1) factor)) with (IZR (product_from 0 factor factor)) by lra.
    cbn [squares]. unfold Rsqr at 1. apply (Rmult_le_compat_r (v * v)) in D; [lra|nra].
Qed.

(** * Balancing *)

Definition bit_length (n : Z) : Z := if (n <=? 0)%Z then 0 else Z.log2 n + 1.

(** The powers of two that bring the diagonal just below 4^bits. *)
Definition exponents (bits : Z) (m : triangle) : list Z :=
  map (fun row => bits - (bit_length (hd 0 row) + 1) / 2)%Z m.

Fixpoint scaled_row (e : Z) (es row : list Z) : list Z :=
  match es, row with
  | f :: es, c :: row => Z.shiftl c (e + f) :: scaled_row e es row
  | _, _ => []
  end.

Fixpoint scaled (es : list Z) (m : triangle) : triangle :=
  match es, m with
  | e :: rest, row :: m => scaled_row e es row :: scaled rest m
  | _, _ => []
  end.

Definition dominates (bits : Z) (m u : triangle) : bool :=
  dominant (Z.of_nat (length m)) [] (pack_triangle u) 0 (scaled (exponents bits m) m) u.

Fixpoint stretched (es : list Z) (y : list R) : list R :=
  match es, y with
  | e :: es, v :: y => power e * v :: stretched es y
  | _, _ => []
  end.

Lemma scaled_row_sound e v es row y :
  length y = length es ->
  2 * v * inner (scaled_row e es row) y - INR (length y) * (v * v) - squares y
  <= 2 * (power e * v) * inner row (stretched es y).
Proof.
  revert row y; induction es as [|f es IH]; intros row [|w y] L; try easy.
  - simpl. rewrite inner_nil. lra.
  - destruct row as [|c row].
    + pose proof (squares_positive (w :: y)). pose proof (pos_INR (length (w :: y))).
      cbn [scaled_row inner]. nra.
    + specialize (IH row y ltac:(simpl in L; lia)). cbn [length]. rewrite S_INR. simpl.
      pose proof (shiftl_bounds c (e + f)) as B. rewrite power_add in B.
      set (n := IZR (Z.shiftl c (e + f))) in *.
      pose proof (Rle_0_sqr (v + w)). unfold Rsqr in *.
      assert (0 <= 2 * v * w * (IZR c * (power e * power f) - n) + v * v + w * w)
        by (set (d := _ - n); assert (0 <= d <= 1) by (unfold d; lra); clearbody d; clear - H H0; nra).
      lra.
Qed.

Lemma scaled_sound es m y :
  length y = length es -> length m = length es ->
  quad (scaled es m) y - INR (length y) * squares y <= quad m (stretched es y).
Proof.
  revert m y; induction es as [|e es IH]; intros [|row m] [|v y] L M; try easy; [simpl; lra|].
  injection L as L. injection M as M. specialize (IH m y L M).
  pose proof (scaled_row_sound e v es (tl row) y L) as S.
  cbn [length]. rewrite S_INR. destruct row as [|c row]; simpl in *.
  - destruct es; simpl in *; nra.
  - pose proof (shiftl_bounds c (e + e)) as [B _]. rewrite power_add in B.
    apply (Rmult_le_compat_r (v * v)) in B; nra.
Qed.

Lemma stretched_onto es x : length x = length es -> exists y, length y = length es /\ stretched es y = x.
Proof.
  revert x; induction es as [|e es IH]; intros [|v x] L; try easy; [now exists []|].
  destruct (IH x) as (y & N & E); [simpl in L; lia|]. exists (v / power e :: y). simpl.
  split; [lia|]. rewrite E. f_equal. field. pose proof (power_pos e). lra.
Qed.

Lemma scaled_length es m : length m = length es -> length (scaled es m) = length es.
Proof. revert m; induction es; intros [|row m]; simpl; auto. Qed.

Theorem dominates_sound bits m u : dominates bits m u = true -> semidefinite m.
Proof.
  unfold dominates. intros H x L. set (es := exponents bits m) in *.
  assert (M : length m = length es) by (symmetry; apply map_length).
  destruct (stretched_onto es x) as (y & N & <-); [lia|].
  apply (dominant_sound _ _ _ _ _ _ y) in H; [|now exists []|now rewrite scaled_length].
  pose proof (scaled_sound es m y N M) as S. rewrite <- INR_IZR_INZ, M, <- N in H.
  pose proof (squares_positive (image u y)). simpl in H. lra.
Qed.
