(** The atoms of a sum-of-squares leaf, their order and their names. constraints.py says what each stands for. *)

From Coq Require Import Ascii String.
From Lip Require Export Base.Problem.

(** In the order of the variables of Q, backward. [Unit] is the constant 1, and [Rest] is r0. *)
Inductive kind := Unit | Ky | Ks | Ka | Kd | Kx | Kt | Kz | Kw | Ke | Ko | Rest.

(** Place i of layer k. Directions and rows have k = 0. Any other name may occur in a cut, if it cancels. *)
Inductive atom := Atom (c : kind) (k i : nat) | Unknown (name : string).

Definition rank (c : kind) : nat :=
  match c with
  | Unit => 0 | Ky => 1 | Ks => 2 | Ka => 3 | Kd => 4 | Kx => 5
  | Kt => 6 | Kz => 7 | Kw => 8 | Ke => 9 | Ko => 10 | Rest => 11
  end.

Definition compare_kinds : kind -> kind -> comparison :=
  ltac:(intros c d; pose (r := Nat.compare (rank c) (rank d)); destruct c, d; let v := eval cbv in r in exact v).

Notation "c 'or_else' d" := (match c with Eq => d | other => other end) (at level 80, right associativity).

Definition compare_atoms (a b : atom) : comparison :=
  match a, b with
  | Atom c k i, Atom d l j => compare_kinds c d or_else Nat.compare l k or_else Nat.compare j i
  | Atom _ _ _, Unknown _ => Lt
  | Unknown _, Atom _ _ _ => Gt
  | Unknown s, Unknown t => String.compare s t
  end.

Lemma compare_kinds_eq c d : compare_kinds c d = Eq -> c = d.
Proof. now destruct c, d. Qed.

Lemma compare_atoms_eq a b : compare_atoms a b = Eq -> a = b.
Proof.
  destruct a as [c k i|s], b as [d l j|t]; try easy; cbn [compare_atoms].
  - destruct compare_kinds eqn:C; try easy. destruct (Nat.compare l k) eqn:K; try easy. intros I.
    apply compare_kinds_eq in C. apply Nat.compare_eq in K, I. congruence.
  - now intros ->%String.compare_eq_iff.
Qed.

(** * Names. No proof depends on how they are read. *)

Fixpoint pieces {A} (is_mark : A -> bool) (l : list A) : list (list A) :=
  match l with
  | [] => [[]]
  | a :: l => let parts := pieces is_mark l in if is_mark a then [] :: parts else (a :: hd [] parts) :: tl parts
  end.

Definition split_at (mark : ascii) (s : string) : list string :=
  map string_of_list_ascii (pieces (Ascii.eqb mark) (list_ascii_of_string s)).

Definition read_unit (P : problem) (c : kind) (number : string) : option atom :=
  match index (size P) number with
  | Ok j => match locate P j with Some (k, i) => Some (Atom c k i) | None => None end
  | _ => None
  end.

Definition read_place (count : nat) (c : kind) (number : string) : option atom :=
  match index count number with Ok i => Some (Atom c 0 i) | _ => None end.

Definition known_atom (P : problem) (G : goal) (name : string) : option atom :=
  match list_ascii_of_string name with
  | [] => None
  | letter :: number =>
      let number := string_of_list_ascii number in
      let unit c := read_unit P c number in
      if Ascii.eqb letter "s" then unit Ks else if Ascii.eqb letter "d" then unit Kd
      else if Ascii.eqb letter "z" then unit Kz else if Ascii.eqb letter "a" then unit Ka
      else if Ascii.eqb letter "w" then unit Kw else if Ascii.eqb letter "e" then unit Ke
      else if Ascii.eqb letter "x" then unit Kx
      else if Ascii.eqb letter "t" then read_place (dimension P) Kt number
      else if Ascii.eqb letter "o" then read_place (count G) Ko number
      else if Ascii.eqb letter "y" then read_place (count G) Ky number
      else if Ascii.eqb letter "r" then read_place 1 Rest number else None
  end.

Definition between (first last c : ascii) : bool :=
  ((N_of_ascii first <=? N_of_ascii c) && (N_of_ascii c <=? N_of_ascii last))%N.

Definition is_letter (c : ascii) : bool := between "a" "z" c || between "A" "Z" c || Ascii.eqb c "_".

Definition is_identifier (name : string) : bool :=
  match list_ascii_of_string name with
  | [] => false
  | c :: rest => is_letter c && forallb (fun c => is_letter c || between "0" "9" c) rest && (List.length rest <? 64)%nat
  end.

Definition read_atom (P : problem) (G : goal) (name : string) : result atom :=
  match known_atom P G name with
  | Some a => Ok a
  | None => require is_identifier name else "a monomial is malformed"; Ok (Unknown name)
  end.
