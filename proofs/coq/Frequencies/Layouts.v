(** Where a layer's units lie: each in a cell and a channel. The counterpart of [Layout] in stencils.py. *)

From Lip Require Export Frequencies.Fourier.

Record layout := {
  channels : nat; extent : cell; circular : bool;
  position : nat -> cell; channel : nat -> nat;
  unit_at : cell -> nat -> option nat }.

(** The n units have distinct places, and [unit_at] finds them. *)
Record faithful (n : nat) (L : layout) : Prop := {
  placed : forall j, (j < n)%nat ->
    (channel L j < channels L)%nat /\ inside (extent L) (position L j) = true /\
    unit_at L (position L j) (channel L j) = Some j;
  found : forall x a j, unit_at L x a = Some j -> (j < n)%nat /\ position L j = x /\ channel L j = a }.

(** * Reading *)

(** From one to three positive integers. *)
Definition read_sides (most : Z) (items : list json) : result cell :=
  do sides <- each (integer 1 most) items;
  match sides with
  | [k] => Ok (at_ 1 1 k) | [j; k] => Ok (at_ 1 j k) | [i; j; k] => Ok (at_ i j k)
  | _ => Rejected "a torus must have from 1 to 3 axes"
  end.

(** An image's number of channels, its lengths, and the span of a cell. *)
Definition read_image (axes n : nat) (v : json) : result (Z * cell * cell) :=
  do _ <- record v ["shape"; "cell"]%string [];
  do shape <- sequence_of (S axes) (field v "shape");
  do count <- integer 1 (Z.of_nat n) (hd Null shape);
  do lengths <- read_sides (Z.of_nat n) (tl shape);
  do span <- sequence_of axes (field v "cell");
  do span <- read_sides (Z.of_nat n) span;
  require at_most span lengths else "a cell is larger than its image";
  Ok (count, lengths, span).

(** The places of the images' entries, in turn. Each position within a cell counts as a channel. *)
Fixpoint places_of (images : list (Z * cell * cell)) (first : Z) : list (cell * nat) :=
  match images with
  | [] => []
  | (count, lengths, span) :: images =>
      let place c x := (both Z.div x span, Z.to_nat (first + c * volume span + flat span (both Z.modulo x span))) in
      flat_map (fun c => map (place c) (cells lengths)) (counting count) ++ places_of images
        (first + count * volume span)
  end.

(** If f is one to one, this takes f j to j + 1, and other numbers below m to 0. *)
Definition inverted (m n : nat) (f : nat -> nat) : nat -> Z :=
  combination m n (fun j => Z.of_nat (S j)) (fun j => [(f j, 1%Z)]).

(** For each unit, the number of its place. *)
Definition read_order (n : nat) (v : option json) : result (nat -> nat) :=
  match v with
  | None => Ok (fun j => j)
  | Some v =>
      do items <- sequence_of n v;
      do order <- each (below n) items;
      let order := of_list n order in
      let inverse := inverted n n order in
      let rank := memo n (fun j => Z.to_nat (inverse j - 1)) in
      require every n (fun j => order (rank j) =? j)%nat else "a layout's order repeats a unit";
      Ok rank
  end.

Definition layout_of (n : nat) (wraps : bool) (place : nat -> cell * nat) : result layout :=
  let count := Z.to_nat (zmax n (fun j => Z.of_nat (S (snd (place j))))) in
  let side f := zmax n (fun j => f (fst (place j)) + 1)%Z in
  let extent := at_ (side x1) (side x2) (side x3) in
  let size := Z.to_nat (volume extent) in
  let index x a := (a * size + Z.to_nat (flat extent x))%nat in
  let table := inverted (count * size) n (fun j => index (fst (place j)) (snd (place j))) in
  let unit_at x a :=
    let j := Z.to_nat (table (index x a) - 1) in
    if (j <? n)%nat && same (fst (place j)) x && (snd (place j) =? a)%nat then Some j else None in
  require every n (fun j => let (x, a) := place j in
                            (a <? count)%nat && inside extent x && match unit_at x a
                              with Some i => (i =? j)%nat | None => false end)
  else "two units have one place";
  Ok {| channels := count; extent := extent; circular := wraps;
        position j := fst (place j); channel j := snd (place j); unit_at := unit_at |}.

Definition read_layout (axes n : nat) (v : json) : result layout :=
  do _ <- record v ["images"]%string ["order"; "circular"]%string;
  do wraps <- match optional_field v "circular" with
              | None => Ok false | Some (Boolean true) => Ok true
              | _ => Rejected "a layout's circular must be true or absent"
              end;
  do images <- sequence (field v "images");
  do images <- each (read_image axes n) images;
  let total := fold_left (fun sum '(count, lengths, _) => sum + count * volume lengths)%Z images 0%Z in
  require (0 <? n)%nat && (total =? Z.of_nat n)%Z else "a layout has the wrong number of units";
  do rank <- read_order n (optional_field v "order");
  let places := of_list (origin, O) (places_of images 0) in
  layout_of n wraps (memo n (fun j => places (rank j))).

Theorem read_layout_faithful axes n v L : read_layout axes n v = Ok L -> faithful n L.
Proof.
  intros H. step H as [] _. step H as wraps _. step H as items _. step H as images _. step H as _. step H as rank _.
  cbv zeta in H. set (place := memo n _) in H. clearbody place. step H as Tests. injection H as <-.
  rewrite every_true in Tests.
  split; cbn [channels extent position channel unit_at].
  - intros j J%Tests. destruct (place j) as [y a]. apply andb_prop in J as [[A%Nat.ltb_lt ?]%andb_prop J].
    do 2 (split; [easy|]). cbv beta zeta in *. cbn [fst snd]. destruct (_ && _); [|easy]. f_equal. now apply Nat.eqb_eq.
  - intros y a j. destruct (_ && _) eqn:E; [|easy]. intros [= J]. rewrite J in E.
    apply andb_prop in E as [[?%Nat.ltb_lt Same]%andb_prop ?%Nat.eqb_eq]. now destruct (same_spec (fst (place j)) y).
Qed.

(** * Values per channel *)

Definition members (L : layout) : nat -> list nat :=
  let all := cells (extent L) in
  fun a => flat_map (fun x => match unit_at L x a with Some j => [j] | None => [] end) all.

Definition highest (L : layout) (f : nat -> Z) : nat -> Z :=
  let members := members L in
  memo (channels L) (fun a => match map f (members a) with [] => 0%Z | v :: rest => fold_right Z.max v rest end).

Section Faithful.
  Variables (n : nat) (L : layout).
  Hypothesis Faithful : faithful n L.

  Lemma in_members j : (j < n)%nat -> In j (members L (channel L j)).
  Proof. intros (_ & ?%in_cells & E)%Faithful. apply in_flat_map. exists (position L j). rewrite E. simpl. auto. Qed.

  Lemma highest_above f j : (j < n)%nat -> (f j <= highest L f (channel L j))%Z.
  Proof.
    intros J%in_members%(in_map f). unfold highest, memo. destruct (map f _) as [|v rest]; [easy|].
    induction rest; simpl in *; intuition lia.
  Qed.

  (** * The units on a torus that holds them *)

  Variable T : torus.

  (** v at the units' places, and a value per channel elsewhere. *)
  Definition extended (v other : vector) : image :=
    fun x a => match unit_at L (wrap T x) a with Some j => v j | None => other a end.

  Definition at_units (u : image) : vector := fun j => u (position L j) (channel L j).

  Lemma extended_periodic v other : periodic T (extended v other).
  Proof. intros x m. unfold extended. now rewrite wrap_periodic. Qed.

  Hypothesis Holds : at_most (extent L) T = true.

  Lemma position_inside j : (j < n)%nat -> inside T (position L j) = true.
  Proof. intros (_ & ?%inside_spec & _)%Faithful. apply inside_spec. unfold at_most in Holds. lia. Qed.

  Lemma extended_at v other j : (j < n)%nat -> at_units (extended v other) j = v j.
  Proof.
    intros J. unfold at_units, extended. rewrite wrap_small by now apply position_inside.
    now destruct (placed _ _ Faithful j J) as (_ & _ & ->).
  Qed.

  Lemma dot_extended u v : dot_on T (channels L) u (extended v (fun _ => 0)) = \sum_(j < n) at_units u j * v j.
  Proof.
    transitivity (\sum_(x <- cells T) \sum_(a < channels L) \sum_(j < n)
                  if same (position L j) x && (channel L j =? a)%nat then u x a * v j else 0).
    - unfold dot_on, extended. termwise x X%in_cells. termwise a _. rewrite wrap_small by easy.
      assert (Other : forall j, (j < n)%nat -> unit_at L x a <> Some j ->
                      (if same (position L j) x && (channel L j =? a)%nat then u x a * v j else 0) = 0).
      { intros j (_ & _ & E)%Faithful. destruct (same_spec (position L j) x), (Nat.eqb_spec (channel L j) a); now subst.
        }
      destruct (unit_at L x a) as [j|] eqn:E.
      + apply Faithful in E as (J & <- & <-).
        rewrite (sum_of_single _ j), Nat.eqb_refl; [|easy|intros; apply Other; congruence].
        now destruct (same_spec (position L j) (position L j)).
      + rewrite sum_of_zero; [lra|]. intros j ?%in_below. now apply Other.
    - setoid_rewrite (sum_of_swap (seq 0 (channels L))). rewrite sum_of_swap. termwise j J%in_below.
      rewrite (sum_one_cell T (position L j)), (sum_of_single _ (channel L j));
        try now apply Faithful + apply position_inside.
      + rewrite Nat.eqb_refl. now destruct (same_spec (position L j) (position L j)).
      + intros a _ ->%not_eq_sym%Nat.eqb_neq. now rewrite andb_false_r.
      + intros x _ ?. apply sum_of_zero. destruct (same_spec (position L j) x); easy || congruence.
  Qed.

  (** Σ d g² over all places, with a weight d per channel. *)
  Definition weighed_on (d : nat -> Z) (g : image) : R := dot_on T (channels L) (fun x a => IZR (d a) * g x a) g.

  (** A form that is never negative, as one per channel. [Z.max] spares a proof. *)
  Definition ceiling (d : nat -> Z) : nat -> Z := let top := highest L d in fun a => Z.max 0 (top a).

  Lemma weighed_units d g : weighed n d (at_units g) <= weighed_on (ceiling d) g.
  Proof.
    apply Rle_trans with (dot_on T (channels L)
      (fun x a => IZR (ceiling d a) * g x a) (extended (at_units g) (fun _ => 0))).
    - rewrite dot_extended, sum_of_seq. apply sum_le. intros j J%(highest_above d). unfold at_units.
      assert (d j <= ceiling d (channel L j))%Z as ?%IZR_le by (unfold ceiling; lia).
      pose proof (Rle_0_sqr (g (position L j) (channel L j))). unfold Rsqr in *. nra.
    - unfold weighed_on, dot_on, extended, at_units. termwise x X%in_cells. termwise a _. rewrite wrap_small by easy.
      destruct (unit_at L x a) eqn:E; [apply Faithful in E as (_ & -> & ->); lra|].
      assert (0 <= ceiling d a)%Z as ?%IZR_le by (unfold ceiling; lia). pose proof (Rle_0_sqr (g x a)).
      unfold Rsqr in *. nra.
  Qed.
End Faithful.
