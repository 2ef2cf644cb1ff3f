(** Read the kernel's enclosures, as checker/elaborate/enclosures.py writes them. Nothing that is read is believed,
    so nothing here needs a proof, and what is missing or malformed counts as no hint. *)

From Lip Require Export Curves.Table Curves.Marks Base.Json.

Definition items_of (v : json) : list json := match v with Sequence items => items | _ => [] end.
Definition integers_in (v : json) : list Z := map (fun n => match n with Integer n => n | _ => 0%Z end) (items_of v).
Definition numbers_in (v : json) : list Q := map (fun q => match number q with Ok q => q | _ => 0%Q end) (items_of v).

Definition described (c : curve) : string * list Q :=
  match c with
  | Tanh => ("tanh", []) | Sigmoid => ("sigmoid", []) | Softplus => ("softplus", []) | Elu a => ("elu", [a])
  | OverSqrt v => ("over_sqrt", [v]) | Gelu None => ("gelu", []) | Gelu (Some c) => ("gelu", [c])
  | Silu a b => ("silu", [a; b]) | GeluTanh => ("gelu_tanh", []) | Mish => ("mish", []) | Softsign => ("softsign", [])
  | Hardswish => ("hardswish", []) | Erf => ("erf", []) | Sin => ("sin", []) | Cos => ("cos", []) | Exp => ("exp", [])
  | Log => ("log", []) | Square => ("square", []) | Power p => ("power", [p])
  end%string.

Definition first_with (test : json -> bool) (v : json) : json :=
  match find test (items_of v) with Some item => item | None => Null end.

Definition curve_hints (hints : json) (c : curve) : json :=
  let (name, parameters) := described c in
  first_with (fun item =>
    let stated := numbers_in (field item "parameters") in
    match field item "name" with Text s => String.eqb s name | _ => false end &&
    (length stated =? length parameters)%nat && forallb (fun q => Qeq_bool (fst q) (snd q)) (combine stated parameters))
  hints.

Definition table_hints (hints : json) (c : curve) (bits : Z) : json :=
  first_with (fun item => match field item "bits" with Integer n => (n =? bits)%Z | _ => false end)
    (field (curve_hints hints c) "tables").

Definition hinted_bounds (v : json) : option bounds := match integers_in v with [a; b] => Some (a, b) | _ => None end.

Definition hinted_marks (v : json) : list mark :=
  flat_map (fun m => match integers_in m with [a; b; c; d] => [((a, b), (c, d))] | _ => [] end) (items_of v).

(** Among the rows from [low] to before [high], whose keys rise. *)
Fixpoint search (fuel : nat) (key_of : nat -> Z) (key : Z) (low high : nat) : option nat :=
  match fuel with
  | O => None
  | S fuel =>
      if (high <=? low)%nat then None else
      let middle := ((low + high) / 2)%nat in
      match (key_of middle ?= key)%Z with
      | Eq => Some middle
      | Lt => search fuel key_of key (S middle) high
      | Gt => search fuel key_of key low middle
      end
  end.

(** The list holds rows of so many integers, one after the other, and each starts with its key. *)
Definition looked_up {A} (size : nat) (read : (nat -> Z) -> A) (v : json) : Z -> option A :=
  let all := integers_in v in let (count, at_place) := ((length all / size)%nat, of_list 0%Z all) in
  fun key => with_some k <- search 64 (fun k => at_place (k * size)%nat) key 0 count;
             Some (read (fun j => at_place (k * size + j)%nat)).

Definition hinted_cells : json -> Z -> option (line * line) :=
  looked_up 6 (fun n => (Line (n 1) (n 2) (n 4), Line (n 2) (n 3) (n 5))%nat).

Definition hinted_points : json -> Z -> option (bounds * bounds) :=
  looked_up 5 (fun n => ((n 1, n 2), (n 3, n 4))%nat).
