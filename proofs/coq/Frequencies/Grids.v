(** A link's weights as a stencil between two layouts: [stencil_of] of stencils.py and [Grid] of frequencies.py.

    One pass over the rows guesses the stencil, and needs no proof. A second one compares each row with it. *)

From Lip Require Export Frequencies.Layouts Frequencies.Convolutions.

Record grid := { on : torus; before : layout; after : layout; weight_taps : stencil; padded : nat -> bool }.

(** The entries of one channel's rows, by the channel that they read and their offset. *)
Definition reads := list (nat * cell * Z).

Definition compare_reads (p q : nat * cell) : comparison :=
  match (fst p ?= fst q)%nat with Eq => compare_cells (snd p) (snd q) | c => c end.

(** Whether the rows are equal, but for zeros in the second. *)
Fixpoint equal_rows (r s : zrow) : bool :=
  match s with
  | [] => match r with [] => true | _ => false end
  | (j, c) :: s =>
      if is_zero c then equal_rows r s
      else match r with (i, d) :: r => (i =? j)%nat && (d =? c)%Z && equal_rows r s | [] => false end
  end.

Definition equal_unsorted (r s : zrow) : bool :=
  equal_rows r s || equal_rows (gather Nat.compare Z.add is_zero (fun p => [p]) r) s.

Lemma rdot_sum r v : rdot r v = \sum_(p <- r) IZR (snd p) * v (fst p).
Proof. induction r as [|[]]; simpl; congruence. Qed.

Lemma equal_unsorted_sound r s v : equal_unsorted r s = true -> rdot r v = rdot s v.
Proof.
  assert (Equal : forall s r, equal_rows r s = true -> rdot r v = rdot s v).
  { clear. induction s as [|[j c] s IH]; intros r; [now destruct r|]. cbn [equal_rows rdot]. unfold is_zero.
    destruct (Z.eqb_spec c 0) as [->|_]; [intros ->%IH; lra|]. destruct r as [|[] r]; [easy|].
    now intros [[->%Nat.eqb_eq ->%Z.eqb_eq]%andb_prop <-%IH]%andb_prop. }
  intros [?%Equal|<-%Equal]%orb_prop; [easy|]. rewrite !rdot_sum, gather_sound;
    [termwise p _; simpl; lra|apply Nat.compare_eq|apply plus_IZR|now intros c ->%Z.eqb_eq].
Qed.

Definition all_cells {A} : (A -> list (cell * unit)) -> list A -> list (cell * unit) :=
  gather compare_cells (fun _ _ => tt) (fun _ => false).

Section Reading.
  Variables (before after : layout) (rows : nat -> zrow).

  Definition source (x : cell) : cell := if circular before then both Z.modulo x (extent before) else x.

  Definition row_from (p : reads) (x : cell) : zrow :=
    flat_map (fun '(b, o, c) => match unit_at before (source (x + o)) b with Some j => [(j, c)] | None => [] end) p.

  Definition guess (units : list nat) : reads :=
    let first (c _ : Z) := c in
    fold_left (fun known i =>
      let (x, row) := (position after i, rows i) in
      if equal_unsorted (row_from known x) row then known
      else let read '(j, c) := if is_zero c then [] else [(channel before j, source (position before j - x), c)] in
           merge compare_reads first is_zero known (gather compare_reads first is_zero read row)) units [].

  Definition stencil_from (guessed : nat -> reads) : stencil :=
    let (h, w) := (channels after, channels before) in
    let offsets := all_cells (fun a => all_cells (fun '(_, o, _) => [(o, tt)]) (guessed a)) (seq 0 h) in
    let tap o a := flat_map (fun '(b, o', c) => if same o' o then [(b, c)] else []) (guessed a) in
    map (fun '(o, _) => (o, memo h (fun a => combination w 1 (fun _ => 1%Z) (fun _ => tap o a)))) offsets.

  Definition reads_of (s : stencil) (a : nat) : reads :=
    flat_map (fun b => flat_map (fun t => let c := snd t a b in if is_zero c then [] else [(b, fst t, c)]) s)
             (seq 0 (channels before)).

  (** Whether some unit's row has an entry in this channel, at a place with no unit. *)
  Definition reads_padding (s : stencil) (b : nat) : bool :=
    existsb (fun x => existsb (fun t =>
      match unit_at before (source (x + fst t)) b with
      | Some _ => false
      | None => some (channels after) (fun a => negb (is_zero (snd t a b)) && if unit_at after x a then true else false)
      end) s) (cells (extent after)).

  Definition grid_of (T : torus) : result grid :=
    let members := members after in
    let s := stencil_from (parallel (channels after) (fun a => guess (members a))) in
    require (0 <? length s)%nat else "a layer has no weights";
    let equal := parallel (channels after) (fun a =>
      let p := reads_of s a in
      forallb (fun i => equal_unsorted (row_from p (position after i)) (rows i)) (members a)) in
    let padded := memo (channels before) (reads_padding s) in
    require every (channels after) equal && negb (circular before && some (channels before) padded)
    else "the weights do not commute with the translations of a step's layouts";
    require negb (circular before) || same (extent before) T else "a circular layout must fill its torus";
    Ok (Build_grid T before after s padded).
End Reading.

Definition read_grid (height width : nat) (rows : nat -> zrow) (step : json) : result grid :=
  do items <- sequence (field step "torus");
  do T <- read_sides 65536 items;
  do after <- read_layout (length items) height (field step "after");
  do before <- read_layout (length items) width (field step "before");
  grid_of before after rows (torus_of T).

(** The offsets' least or greatest coordinates, and those of [start]. *)
Definition corner_of (side : Z -> Z -> Z) (start : cell) (s : stencil) : cell :=
  fold_right (fun t => both side (fst t)) start s.

Lemma corners_around start s t : In t s ->
  at_most (corner_of Z.min start s) (fst t) = true /\ at_most (fst t) (corner_of Z.max start s) = true.
Proof.
  unfold at_most. induction s; [easy|].
  intros [->|?%IHs]; cbn [corner_of fold_right both x1 x2 x3]; unfold corner_of in *; lia.
Qed.

(** From this size on a torus holds both layers, and no tap wraps around onto a unit. *)
Definition least_torus (g : grid) : cell :=
  both Z.max (extent (after g) + corner_of Z.max origin (weight_taps g))
    (extent (before g) - corner_of Z.min origin (weight_taps g)).

Lemma least_holds g T : at_most (least_torus g) T = true ->
  at_most (extent (after g)) T = true /\ at_most (extent (before g)) T = true.
Proof.
  assert (at_most (corner_of Z.min origin (weight_taps g)) origin = true
    /\ at_most origin (corner_of Z.max origin (weight_taps g))
    = true).
  { unfold at_most, corner_of. induction (weight_taps g); cbn [fold_right]; coordinates; lia. }
  unfold least_torus, at_most in *. coordinates. lia.
Qed.

(** At the units, the stencil does what the rows do, to any image that is 0 where padding is read. *)
Record describes (height width : nat) (rows : nat -> zrow) (g : grid) : Prop := {
  before_faithful : faithful width (before g);
  after_faithful : faithful height (after g);
  stencil_rows : forall (T : torus) (V : image) v,
    periodic T V -> (circular (before g) = true -> T = on g) ->
    (forall j, (j < width)%nat -> at_units (before g) V j = v j) ->
    (forall b, (b < channels (before g))%nat -> padded g b = true ->
       at_most (least_torus g) T = true /\ forall x, unit_at (before g) (wrap T x) b = None -> V x b = 0) ->
    forall i, (i < height)%nat ->
      at_units (after g) (applied (channels (before g)) (weight_taps g) V) i = rdot (rows i) v }.

Lemma no_wrap g T x t : at_most (least_torus g) (sides T) = true -> inside (extent (after g)) x = true ->
  In t (weight_taps g) ->
  inside (extent (before g)) (wrap T (x + fst t)) = true -> wrap T (x + fst t) = (x + fst t)%cell.
Proof.
  assert (Axis : forall y n m, (m - n <= y < n -> 0 <= y mod n < m -> 0 < n -> m <= n -> y mod n = y)%Z).
  { clear. intros y n m Y M N ?. destruct (Z.le_gt_cases 0 y); [apply Z.mod_small; lia|].
    rewrite <- (Z.mod_add y 1), Z.mod_small in M; lia. }
  intros Least X%inside_spec [Low High]%(corners_around origin) (? & ? & ?)%inside_spec.
  destruct (least_holds _ _ Least) as [_ Holds]. unfold least_torus, at_most, wrap, sides in *. coordinates.
  f_equal; (eapply Axis; [|eassumption|easy|]); lia.
Qed.

Theorem read_grid_describes height width rows step g :
  read_grid height width rows step = Ok g -> describes height width rows g.
Proof.
  intros H. step H as items _. step H as N _. step H as A After%read_layout_faithful.
  step H as B Before%read_layout_faithful.
  unfold grid_of in H. set (s := stencil_from _ _ _) in H. clearbody s. step H as _.
  step H as [Equal Wraps%negb_true_iff]%andb_prop. step H as Fills. injection H as <-. split; [easy..|].
  intros T V v P Circular Units Padding i I. set (g := Build_grid _ _ _ _ _) in Padding.
  cbn [before after weight_taps on padded g] in *. destruct (placed _ _ After i I) as (Channel & Inside & Unit).
  rewrite every_true in Equal. specialize (Equal _ Channel). unfold parallel in Equal. rewrite forallb_forall in Equal.
  rewrite <- (equal_unsorted_sound _ _ v (Equal i (in_members _ _ After i I))). clear Equal.
  unfold at_units, applied, row_from, reads_of. rewrite rdot_sum, !sum_of_flat, sum_of_swap.
  termwise b Below%in_below.
  rewrite sum_of_flat. termwise t Tap. unfold is_zero.
  destruct (Z.eqb_spec (snd t (channel A i) b) 0) as [->|Used]; [simpl; lra|].
  cbn [sum_of]. destruct (unit_at B _ b) as [j|] eqn:E; cbn [sum_of fst snd].
  - apply Before in E as (J & E & <-). rewrite <- Units by easy. unfold at_units. rewrite E. unfold source.
    destruct (circular B); [|lra]. rewrite <- (Circular eq_refl) in Fills.
    destruct (same_spec (extent B) T) as [->|]; [|easy].
    rewrite <- (periodic_wrap T V _ P). unfold wrap. lra.
  - assert (Padded : reads_padding B A s b = true).
    { apply existsb_exists. exists (position A i). rewrite in_cells. split; [easy|]. apply existsb_exists. exists t.
      rewrite E. split; [easy|]. apply not_false_iff_true. rewrite some_false. intros H. specialize (H _ Channel).
      cbv beta in H. rewrite Unit in H. unfold is_zero in H. lia. }
    unfold source in E. destruct (circular B);
      [cbn [andb] in Wraps; rewrite some_false in Wraps; unfold memo in Wraps; now rewrite Wraps in Padded|].
    destruct (Padding b Below Padded) as [Least ->]; [lra|]. destruct (unit_at B (wrap T _) b) as [j|] eqn:F; [|easy].
    destruct (found _ _ Before _ _ _ F) as (J & Position & _).
    rewrite (no_wrap g) in F; try easy; [now rewrite <- E, <- F|].
    pose proof (proj1 (proj2 (placed _ _ Before j J))) as Placed. now rewrite Position in Placed.
Qed.
