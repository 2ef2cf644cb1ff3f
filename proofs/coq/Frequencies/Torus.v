(** The cells of a grid with three axes, and sums of periodic functions over a torus.

    A certificate's torus with fewer axes gets leading ones of length 1. *)

From Lip Require Export Frequencies.Series.

Record cell := at_ { x1 : Z; x2 : Z; x3 : Z }.

Definition both (f : Z -> Z -> Z) (x y : cell) : cell := at_ (f (x1 x) (x1 y)) (f (x2 x) (x2 y)) (f (x3 x) (x3 y)).
Definition origin : cell := at_ 0 0 0.
Definition ones : cell := at_ 1 1 1.
Definition cell_add (x y : cell) : cell := at_ (x1 x + x1 y) (x2 x + x2 y) (x3 x + x3 y).
Definition cell_sub (x y : cell) : cell := at_ (x1 x - x1 y) (x2 x - x2 y) (x3 x - x3 y).
Definition cell_mul := both Z.mul.
Definition cell_opp := cell_sub origin.

Declare Scope cell_scope.
Delimit Scope cell_scope with cell.
Bind Scope cell_scope with cell.
Infix "+" := cell_add : cell_scope.
Infix "-" := cell_sub : cell_scope.
Infix "*" := cell_mul : cell_scope.
Notation "- x" := (cell_opp x) : cell_scope.

Ltac coordinates := unfold cell_opp, cell_add, cell_sub, cell_mul, both, origin, ones in *; cbn [x1 x2 x3] in *.

Lemma cell_ring : ring_theory origin ones cell_add cell_mul cell_sub cell_opp eq.
Proof. split; repeat intros []; coordinates; f_equal; ring. Qed.
Add Ring cell_ring : cell_ring.

Definition same (x y : cell) : bool := (x1 x =? x1 y)%Z && (x2 x =? x2 y)%Z && (x3 x =? x3 y)%Z.
Definition at_most (x y : cell) : bool := (x1 x <=? x1 y)%Z && (x2 x <=? x2 y)%Z && (x3 x <=? x3 y)%Z.

Lemma same_spec x y : reflect (x = y) (same x y).
Proof. apply iff_reflect. destruct x, y. unfold same. cbn. split; [intros [=]|intros; f_equal]; lia. Qed.

(** Row-major order. *)
Definition compare_cells (x y : cell) : comparison :=
  match (x1 x ?= x1 y)%Z with Eq => match (x2 x ?= x2 y)%Z with Eq => (x3 x ?= x3 y)%Z | c => c end | c => c end.

Lemma compare_cells_eq x y : compare_cells x y = Eq -> x = y.
Proof.
  destruct x as [a b c], y as [d e f]. unfold compare_cells. cbn.
  destruct (Z.compare_spec a d), (Z.compare_spec b e), (Z.compare_spec c f); congruence.
Qed.

(** * The cells below an extent n *)

Definition inside (n x : cell) : bool := at_most origin x && at_most (x + ones) n.
Definition volume (n : cell) : Z := x1 n * x2 n * x3 n.
Definition flat (n x : cell) : Z := (x1 x * x2 n + x2 x) * x3 n + x3 x.
Definition counting (n : Z) : list Z := map Z.of_nat (seq 0 (Z.to_nat n)).

Definition cells (n : cell) : list cell :=
  flat_map (fun i => flat_map (fun j => map (at_ i j) (counting (x3 n))) (counting (x2 n))) (counting (x1 n)).

Lemma inside_spec n x : inside n x = true <-> (0 <= x1 x < x1 n /\ 0 <= x2 x < x2 n /\ 0 <= x3 x < x3 n)%Z.
Proof. unfold inside, at_most. coordinates. lia. Qed.

Lemma in_counting n i : In i (counting n) <-> (0 <= i < n)%Z.
Proof.
  unfold counting. rewrite in_map_iff. setoid_rewrite in_below. split; [intros (? & ?)|exists (Z.to_nat i)]; lia.
Qed.

Lemma in_cells n x : In x (cells n) <-> inside n x = true.
Proof.
  unfold cells. rewrite inside_spec, <- !in_counting. split.
  - now intros (i & ? & (j & ? & (k & <- & ?)%in_map_iff)%in_flat_map)%in_flat_map.
  - destruct x. intros (I & J & K). do 2 (apply in_flat_map; eexists; split; [eassumption|]). now apply in_map.
Qed.

Lemma sum_cells n f : sum_of f (cells n) =
  \sum_(i <- counting (x1 n)) \sum_(j <- counting (x2 n)) \sum_(k <- counting (x3 n)) f (at_ i j k).
Proof. unfold cells. do 2 setoid_rewrite sum_of_flat. termwise i _. termwise j _. apply sum_of_map. Qed.

Lemma sum_one_cell n z f : inside n z = true -> (forall x, inside n x = true -> x <> z -> f x = 0) ->
  sum_of f (cells n) = f z.
Proof.
  assert (One : forall m j g, (0 <= j < m)%Z -> (forall i, (0 <= i < m)%Z -> i <> j -> g i = 0) ->
                sum_of g (counting m) = g j).
  { intros m j g J H. unfold counting. rewrite sum_of_map, (sum_of_single _ (Z.to_nat j));
      [f_equal|..|intros; apply H]; lia. }
  setoid_rewrite inside_spec. destruct z as [i j k]. cbn. intros (I & J & K) H.
  rewrite sum_cells, (One _ i), (One _ j), (One _ k); try easy; intros;
    repeat (apply sum_of_zero; intros ? ?%in_counting); apply H; (easy || congruence).
Qed.

(** * A torus *)

Record torus := { n1 : positive; n2 : positive; n3 : positive }.

Definition sides (T : torus) : cell := at_ (Zpos (n1 T)) (Zpos (n2 T)) (Zpos (n3 T)).
Coercion sides : torus >-> cell.

Definition torus_of (n : cell) : torus := {| n1 := Z.to_pos (x1 n); n2 := Z.to_pos (x2 n); n3 := Z.to_pos (x3 n) |}.

(** Like [memo], for a function with the period n. *)
Definition cycle {A} (n : Z) (f : Z -> A) : Z -> A :=
  let known := memo (Z.to_nat n) (fun i => f (Z.of_nat i)) in fun i => known (Z.to_nat (i mod n)).

Section Torus.
  Variable T : torus.

  Definition wrap (x : cell) : cell := both Z.modulo x T.
  Definition periodic {A} (f : cell -> A) : Prop := forall x m, f (x + T * m)%cell = f x.

  Lemma wrap_turns x : exists m, wrap x = (x + T * m)%cell.
  Proof. exists (- both Z.div x T)%cell. unfold wrap, sides. coordinates. rewrite !Z.mod_eq by easy. f_equal; ring. Qed.

  Lemma wrap_periodic : periodic wrap.
  Proof. intros x m. unfold wrap, sides. coordinates. now rewrite !(Z.mul_comm (Zpos _)), !Z.mod_add. Qed.

  Lemma wrap_inside x : inside T (wrap x) = true.
  Proof. apply inside_spec. repeat split; now apply Z.mod_pos_bound. Qed.

  Lemma wrap_small x : inside T x = true -> wrap x = x.
  Proof. intros (? & ? & ?)%inside_spec. destruct x. unfold wrap, both. now rewrite !Z.mod_small. Qed.

  Lemma periodic_wrap {A} (f : cell -> A) x : periodic f -> f (wrap x) = f x.
  Proof. destruct (wrap_turns x) as [m ->]. auto. Qed.

  (** The form in which periodicity is used: [ring] proves the premise. *)
  Lemma periodic_by {A} (f : cell -> A) m x y : periodic f -> x = (y + T * m)%cell -> f x = f y.
  Proof. now intros P ->. Qed.

  Lemma periodic_shift {A} (f : cell -> A) o : periodic f -> periodic (fun x => f (x + o)%cell).
  Proof. intros P x m. apply (periodic_by f m); [easy|ring]. Qed.

  (** Whether x is 0 on the torus. *)
  Definition vanishes (x : cell) : bool := same (wrap x) origin.
  Definition delta (x : cell) : R := if vanishes x then 1 else 0.

  Lemma vanishes_spec x y : vanishes (x - y) = true <-> wrap x = wrap y.
  Proof.
    unfold vanishes. rewrite <- (reflect_iff _ _ (same_spec _ _)). split.
    - destruct (wrap_turns (x - y)) as [m ->]. intros E. apply (periodic_by wrap (- m)); [apply wrap_periodic|].
      transitivity (y + T * - m + (x - y + T * m))%cell; [|rewrite E]; ring.
    - destruct (wrap_turns x) as [m ->], (wrap_turns y) as [n ->]. intros E. change origin with (wrap origin).
      apply (periodic_by wrap (n - m)); [apply wrap_periodic|].
      transitivity (x + T * m - y - T * m)%cell; [|rewrite E]; ring.
  Qed.

  Lemma vanishes_swap x y : vanishes (x - y) = vanishes (y - x).
  Proof. apply eq_true_iff_eq. now rewrite !vanishes_spec. Qed.

  Lemma sum_delta f x : periodic f -> \sum_(y <- cells T) delta (y - x) * f y = f x.
  Proof.
    intros P. unfold delta. rewrite (sum_one_cell T (wrap x)); [|apply wrap_inside|].
    - rewrite (proj2 (vanishes_spec _ _)), periodic_wrap by (easy || apply periodic_wrap, wrap_periodic). lra.
    - intros y Y N. destruct vanishes eqn:E; [|lra]. apply vanishes_spec in E. now rewrite wrap_small in E.
  Qed.

  Lemma sum_shift f o : periodic f -> \sum_(x <- cells T) f (x + o)%cell = sum_of f (cells T).
  Proof.
    intros P. setoid_rewrite <- (fun x => sum_delta f (x + o) P). rewrite sum_of_swap. termwise y _.
    rewrite <- (sum_delta (fun _ => f y) (y - o)) at 1 by easy. termwise x _. unfold delta.
    rewrite vanishes_swap. now replace (x + o - y)%cell with (x - (y - o))%cell by ring.
  Qed.

  (** Like [memo], for a periodic function. *)
  Definition tabled {A} (f : cell -> A) : cell -> A :=
    let known := cycle (x1 T) (fun i => cycle (x2 T) (fun j => cycle (x3 T) (fun k => f (at_ i j k)))) in
    fun x => known (x1 x) (x2 x) (x3 x).

  Lemma tabled_wrap {A} (f : cell -> A) x : tabled f x = f (wrap x).
  Proof. unfold tabled, cycle, memo. now rewrite !Z2Nat.id by now apply Z.mod_pos_bound. Qed.

  Lemma tabled_periodic {A} (f : cell -> A) : periodic (tabled f).
  Proof. intros x m. now rewrite !tabled_wrap, wrap_periodic. Qed.

  Lemma tabled_same {A} (f : cell -> A) : periodic f -> tabled f = f.
  Proof. intros P. extensionality x. now rewrite tabled_wrap, periodic_wrap. Qed.
End Torus.
