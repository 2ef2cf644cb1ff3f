(** What the blocks of a layer mean. The program takes [block_rows blocks] as the layer's [incoming] of Statement.v.
    Each row is computed when it is needed, so a convolution is never held as a matrix. *)

From Coq Require Import Mergesort Orders.
From Lip Require Export Statement.
Local Open Scope nat_scope.

(** * Convolutions

    Along an axis, tap t of window w reads the position w * stride + t * dilation - padding, if that exists. *)

Record axis := Axis { positions : nat; windows : nat; taps : nat; stride : Z; dilation : Z; padding : Z }.

Definition if_below (count : nat) (n : Z) : list nat :=
  if ((0 <=? n) && (n <? Z.of_nat count))%Z%bool then [Z.to_nat n] else [].

(** The input, if there is one, that tap t joins to the output o. The outputs are the windows and the inputs are
    the positions, or the other way round if the convolution is transposed. *)
Definition source (transposed : bool) (a : axis) (o t : nat) : list nat :=
  let shift := (Z.of_nat t * dilation a - padding a)%Z in
  if transposed then
    let w := ((Z.of_nat o - shift) / stride a)%Z in
    if (w * stride a + shift =? Z.of_nat o)%Z then if_below (windows a) w else []
  else if_below (positions a) (Z.of_nat o * stride a + shift).

Definition volume (side : axis -> nat) (axes : list axis) : nat := fold_right (fun a n => side a * n) 1 axes.
Definition input_side (transposed : bool) : axis -> nat := if transposed then windows else positions.
Definition output_side (transposed : bool) : axis -> nat := if transposed then positions else windows.

(** The pairs (input, tap) of the output o of one channel. All three are numbered in row-major order. *)
Fixpoint sources (transposed : bool) (axes : list axis) (o : nat) : list (nat * nat) :=
  match axes with
  | [] => [(0, 0)]
  | a :: rest =>
      let (ins, outs) := (volume (input_side transposed) rest, volume (output_side transposed) rest) in
      let (kernel, inner) := (volume taps rest, sources transposed rest (o mod outs)) in
      flat_map (fun t => flat_map (fun j => map (fun p => (j * ins + fst p, t * kernel + snd p)) inner)
                                  (source transposed a (o / outs) t)) (seq 0 (taps a))
  end.

(** The rows are (sample, filter, output), the columns (sample, channel, input), and the coefficients
    (filter, channel of the filter's group, tap). *)
Definition convolution_entries (channels filters groups : nat) (transposed : bool) (axes : list axis) (i : nat) :=
  let (ins, outs) := (volume (input_side transposed) axes, volume (output_side transposed) axes) in
  let (sample, filter) := (i / outs / filters, (i / outs) mod filters) in
  let (reach, kernel) := (channels / groups, volume taps axes) in
  let first := sample * channels + filter / (filters / groups) * reach in
  let pairs := sources transposed axes (i mod outs) in
  flat_map (fun k => map (fun p => ((first + k) * ins + fst p, (filter * reach + k) * kernel + snd p)) pairs)
           (seq 0 reach).

(** * Blocks *)

Inductive pattern :=
| DensePattern (width : nat)
| DiagonalPattern
| SparsePattern (listed : nat -> list (nat * nat))
| ConvolutionPattern (channels filters groups : nat) (transposed : bool) (axes : list axis).

(** The pairs (column, number of a coefficient) in row i of a pattern. *)
Definition pattern_entries (p : pattern) (i : nat) : list (nat * nat) :=
  match p with
  | DensePattern width => map (fun j => (j, i * width + j)) (seq 0 width)
  | DiagonalPattern => [(i, i)]
  | SparsePattern listed => listed i
  | ConvolutionPattern channels filters groups transposed axes =>
      convolution_entries channels filters groups transposed axes i
  end.

Record block := {
  block_pattern : pattern;
  pattern_row : nat -> option nat;  (* for a row of the layer, that of the pattern, if the block covers it *)
  layer_column : nat -> nat;        (* for a column of the pattern, that of the layer *)
  row_scale : nat -> real;          (* per row of the pattern *)
  stored_coefficient : nat -> Q }.

Definition scaled_by (scale : real) (q : Q) : real :=
  match scale with Exact s => Exact (s * q) | Surd s terms => Surd (s * q) terms end.

(** Coefficients that are 0 are left out. *)
Definition block_row (b : block) (i : nat) : wrow :=
  match pattern_row b i with
  | None => []
  | Some i =>
      let scale := row_scale b i in
      flat_map (fun p => let q := stored_coefficient b (snd p) in
                         if (Qnum q =? 0)%Z then [] else [(layer_column b (fst p), scaled_by scale q)])
               (pattern_entries (block_pattern b) i)
  end.

(** The checker wants each row in the order of its columns. The order does not change [wdot]. *)
Module ByColumn <: TotalLeBool.
  Definition t := (nat * real)%type.
  Definition leb (p q : t) : bool := fst p <=? fst q.
  Lemma leb_total p q : leb p q = true \/ leb q p = true.
  Proof. unfold leb. rewrite !Nat.leb_le. apply Nat.le_ge_cases. Qed.
End ByColumn.
Module Columns := Sort ByColumn.

Fixpoint in_order (before : nat) (r : wrow) : bool :=
  match r with [] => true | (j, _) :: rest => (before <=? j) && in_order j rest end.

Definition block_rows (blocks : list block) (i : nat) : wrow :=
  let r := match blocks with [b] => block_row b i | _ => flat_map (fun b => block_row b i) blocks end in
  if in_order 0 r then r else Columns.sort r.
