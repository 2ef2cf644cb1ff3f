(** What an accepted certificate means. [Main.check_sound] concludes [holds net c], defined at the end of
    this file. Only Statements/Curves.v, which defines tanh and its like, has to be read with it. *)

From Coq Require Export List.
From Lip Require Export Statements.Curves.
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

(** * Networks

    A weight or a bias is a rational, or what a BatchNormalization makes of rationals: a factor times a sum of
    terms c / sqrt v, which are listed as pairs (v, c). *)

Inductive real := Exact (q : Q) | Surd (factor : Q) (terms : list (Q * Q)).

Fixpoint roots (terms : list (Q * Q)) : R :=
  match terms with [] => 0 | (v, c) :: rest => Q2R c / sqrt (Q2R v) + roots rest end.

Definition real_value (r : real) : R :=
  match r with Exact q => Q2R q | Surd factor terms => Q2R factor * roots terms end.

Definition wrow := list (nat * real).

Fixpoint wdot (r : wrow) (x : vector) : R :=
  match r with [] => 0 | (j, c) :: rest => real_value c * x j + wdot rest x end.

Inductive activation := Identity | Relu | Smooth (c : curve).

Definition activated (f : activation) (z : R) : R :=
  match f with Identity => z | Relu => Rmax z 0 | Smooth c => curve_value c z end.

Record layer := { neurons : nat; incoming : nat -> wrow; offset : nat -> real; applies : nat -> activation }.

(** [guard_bits] only advises the checker how finely to take roots. Nothing below reads it. *)
Record network := { inputs : nat; layers : list layer; biases_known : bool;
                    guard_bits : nat -> (nat -> nat -> Z) -> nat -> nat -> Z }.

Definition layer_at (net : network) (k : nat) : layer :=
  nth k (layers net) (Build_layer 0 (fun _ => []) (fun _ => Exact 0) (fun _ => Identity)).

(** What the first k layers make of x, if [b k i] is the bias of neuron i of layer k. *)
Fixpoint run (net : network) (b : nat -> vector) (x : vector) (k : nat) : vector :=
  match k with
  | O => x
  | S k => fun i =>
      let L := layer_at net k in
      if (i <? neurons L)%nat then activated (applies L i) (wdot (incoming L i) (run net b x k) + b k i) else 0
  end.

Definition evaluate (net : network) (b : nat -> vector) (x : vector) : vector :=
  run net b x (length (layers net)).

(** At x, no neuron divides by 0, or takes the root or the logarithm of a number that is not positive. *)
Definition defined (net : network) (b : nat -> vector) (x : vector) : Prop :=
  forall k i c, let L := layer_at net k in
    (i < neurons L)%nat -> applies L i = Smooth c -> defined_at c (wdot (incoming L i) (run net b x k) + b k i).

(** The stored biases, or any at all if the model's file has none. *)
Definition possible_biases (net : network) (b : nat -> vector) : Prop :=
  biases_known net = true -> forall k i, b k i = real_value (offset (layer_at net k) i).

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
  around : option (list Q * Q);  (* the centre and the radius of a ball that cuts the boxes *)
  varying : list nat;            (* the inputs in which the two points may differ *)
  weighting : list row;          (* W *)
  outputs : list row;            (* C *)
  input_norm : norm_kind;
  output_norm : norm_kind }.

(** ||W (x - y)|| and ||C (f(x) - f(y))||. *)
Definition distance (c : claim) (x y : vector) : R :=
  norm (input_norm c) (length (weighting c)) (apply (weighting c) (minus x y)).

Definition change (net : network) (c : claim) (b : nat -> vector) (x y : vector) : R :=
  norm (output_norm c) (length (outputs c)) (apply (outputs c) (minus (evaluate net b x) (evaluate net b y))).

(** x lies in one of the boxes, and in the ball if there is one. *)
Definition in_domain (c : claim) (boxes : list (list interval)) (x : vector) : Prop :=
  (exists box, In box boxes /\ in_box box x) /\
  forall centre radius, around c = Some (centre, radius) ->
    distance c x (fun i => Q2R (nth i centre 0%Q)) <= Q2R radius.

(** x and y lie in the domain, and differ only in varying inputs. *)
Definition pair_in (c : claim) (boxes : list (list interval)) (x y : vector) : Prop :=
  in_domain c boxes x /\ in_domain c boxes y /\ forall i, ~ In i (varying c) -> x i = y i.

Definition upper_bound_holds (net : network) (c : claim) : Prop :=
  forall b x y, possible_biases net b -> pair_in c (hull c :: union c) x y ->
    defined net b x /\ change net c b x y <= Q2R (upper c) * distance c x y.

Definition lower_bound_holds (net : network) (c : claim) : Prop :=
  Q2R (lower c) = 0 \/
  exists b x y, possible_biases net b /\ pair_in c (match union c with [] => [hull c] | boxes => boxes end) x y /\
    0 < distance c x y /\ Q2R (lower c) * distance c x y <= change net c b x y.

Definition holds (net : network) (c : claim) : Prop := upper_bound_holds net c /\ lower_bound_holds net c.
