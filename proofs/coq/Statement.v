(** What an accepted certificate means. [Main.check_sound] concludes [holds net c], defined at the end of
    this file. Nothing else has to be read to know what is proved. *)

From Coq Require Export List QArith Qreals Reals.
Export ListNotations.
Open Scope R_scope.

(** * Vectors, matrices and norms

    A vector is its entries, counted from 0. A row lists pairs (column, value), and a matrix lists rows. *)

Definition vector := nat -> R.
Definition row := list (nat * Q).

Fixpoint dot (r : row) (x : vector) : R :=
  match r with [] => 0 | (j, c) :: rest => Q2R c * x j + dot rest x end.

Definition apply (m : list row) (x : vector) : vector := fun i => dot (nth i m []) x.
Definition minus (x y : vector) : vector := fun i => x i - y i.

Fixpoint sum (n : nat) (x : vector) : R := match n with O => 0 | S k => sum k x + x k end.
Fixpoint greatest (n : nat) (x : vector) : R := match n with O => 0 | S k => Rmax (greatest k x) (x k) end.

Inductive norm_kind := Linf | L2 | L1.

(** The norm of the first n entries. *)
Definition norm (kind : norm_kind) (n : nat) (x : vector) : R :=
  match kind with
  | Linf => greatest n (fun i => Rabs (x i))
  | L2 => sqrt (sum n (fun i => x i * x i))
  | L1 => sum n (fun i => Rabs (x i))
  end.

(** * Networks *)

Record neuron := { incoming : row; offset : Q; rectifies : bool }.
Record network := { inputs : nat; layers : list (list neuron); biases_known : bool }.

Definition neuron_at (net : network) (k i : nat) : neuron :=
  nth i (nth k (layers net) []) {| incoming := []; offset := 0; rectifies := false |}.

(** What the first k layers make of x, if [b k i] is the bias of neuron i of layer k. *)
Fixpoint run (net : network) (b : nat -> vector) (x : vector) (k : nat) : vector :=
  match k with
  | O => x
  | S k => fun i =>
      let z := dot (incoming (neuron_at net k i)) (run net b x k) + b k i in
      if rectifies (neuron_at net k i) then Rmax z 0 else z
  end.

Definition evaluate (net : network) (b : nat -> vector) (x : vector) : vector :=
  run net b x (length (layers net)).

(** The stored biases, or any at all if the model's file has none. *)
Definition possible_biases (net : network) (b : nat -> vector) : Prop :=
  biases_known net = true -> forall k i, b k i = Q2R (offset (neuron_at net k i)).

(** * Claims *)

Definition interval := (option Q * option Q)%type.  (* None is an infinite end *)

Definition within (ends : interval) (v : R) : Prop :=
  match fst ends with Some low => Q2R low <= v | None => True end /\
  match snd ends with Some high => v <= Q2R high | None => True end.

Definition in_box (box : list interval) (x : vector) : Prop := forall i, within (nth i box (None, None)) (x i).

Record claim := {
  lower : Q;
  upper : Q;
  hull : list interval;
  union : list (list interval);  (* if not empty, the witness lies in these boxes *)
  varying : list nat;            (* the inputs in which the two points may differ *)
  weighting : list row;          (* W *)
  outputs : list row;            (* C *)
  input_norm : norm_kind;
  output_norm : norm_kind }.

(** x and y each lie in one of the boxes, and differ only in varying inputs. *)
Definition pair_in (c : claim) (boxes : list (list interval)) (x y : vector) : Prop :=
  (exists box, In box boxes /\ in_box box x) /\
  (exists box, In box boxes /\ in_box box y) /\
  forall i, ~ In i (varying c) -> x i = y i.

(** ||W (x - y)|| and ||C (f(x) - f(y))||. *)
Definition distance (c : claim) (x y : vector) : R :=
  norm (input_norm c) (length (weighting c)) (apply (weighting c) (minus x y)).

Definition change (net : network) (c : claim) (b : nat -> vector) (x y : vector) : R :=
  norm (output_norm c) (length (outputs c)) (apply (outputs c) (minus (evaluate net b x) (evaluate net b y))).

Definition upper_bound_holds (net : network) (c : claim) : Prop :=
  forall b x y, possible_biases net b -> pair_in c (hull c :: union c) x y ->
    change net c b x y <= Q2R (upper c) * distance c x y.

Definition lower_bound_holds (net : network) (c : claim) : Prop :=
  Q2R (lower c) = 0 \/
  exists b x y, possible_biases net b /\ pair_in c (match union c with [] => [hull c] | boxes => boxes end) x y /\
    0 < distance c x y /\ Q2R (lower c) * distance c x y <= change net c b x y.

Definition holds (net : network) (c : claim) : Prop := upper_bound_holds net c /\ lower_bound_holds net c.
