(** Certificates as JSON values, and their strict reading: the counterpart of fields.py.

    The theorem holds whatever these readers return, so few of them need a lemma. *)

From Coq Require Import Ascii String.
From Lip Require Export Base.Matrices.
Export Coq.Strings.String.StringSyntax Coq.Strings.Ascii.AsciiSyntax.

Notation string := String.string.
Delimit Scope string_scope with string.
Bind Scope string_scope with String.string.
Notation "a == b" := (String.eqb a b) (at level 70).

Inductive json :=
| Null | Boolean (b : bool) | Integer (n : Z) | Text (s : string)
| Sequence (items : list json) | Mapping (pairs : list (string * json)).

Inductive result (A : Type) := Ok (value : A) | Rejected (reason : string).
Arguments Ok {A}. Arguments Rejected {A}.

Definition bind {A B} (r : result A) (f : A -> result B) : result B :=
  match r with Ok a => f a | Rejected s => Rejected s end.

Notation "'do' x <- r ; k" := (bind r (fun x => k)) (at level 200, x pattern, r at level 100, k at level 200).
Notation "'require' b 'else' s ; k" :=
  (if b then k else Rejected s) (at level 200, b at level 100, s at level 0, k at level 200).

Lemma bind_ok {A B} r (f : A -> result B) b : bind r f = Ok b -> exists a, r = Ok a /\ f a = Ok b.
Proof. destruct r; [eauto|easy]. Qed.

Lemma require_ok {A} (c : bool) s k (a : A) : (require c else s; k) = Ok a -> c = true /\ k = Ok a.
Proof. now destruct c. Qed.

(** Take one [do] or one [require] off the hypothesis H, and name what it gives. *)
Tactic Notation "step" hyp(H) "as" simple_intropattern(x) simple_intropattern(E) := apply bind_ok in H as (x & E & H).
Tactic Notation "step" hyp(H) "as" simple_intropattern(E) := apply require_ok in H as (E & H).

Fixpoint each_onto {A B} (f : A -> result B) (l : list A) (done : list B) : result (list B) :=
  match l with
  | [] => Ok (rev_append done [])
  | a :: rest => match f a with Ok b => each_onto f rest (b :: done) | Rejected s => Rejected s end
  end.

Definition each {A B} (f : A -> result B) (l : list A) : result (list B) := each_onto f l [].

Lemma each_ok {A B} (f : A -> result B) l bs : each f l = Ok bs -> Forall2 (fun a b => f a = Ok b) l bs.
Proof.
  enough (G : forall done, each_onto f l done = Ok bs ->
            exists new, bs = rev done ++ new /\ Forall2 (fun a b => f a = Ok b) l new)
    by now intros (new & -> & ?)%G.
  induction l as [|a l IH]; simpl; intros done H.
  - injection H as <-. exists []. now rewrite rev_append_rev.
  - destruct (f a) as [b|] eqn:E; try easy. apply IH in H as (new & -> & ?).
    exists (b :: new). simpl. rewrite <- app_assoc. auto.
Qed.

Lemma each_all {A B} (f : A -> result B) l bs a : each f l = Ok bs -> In a l -> exists b, f a = Ok b.
Proof. intros H%each_ok. induction H; [easy|]. intros [<-|]; eauto. Qed.

Lemma each_forall {A B} (f : A -> result B) (good : B -> Prop) l bs :
  (forall a b, f a = Ok b -> good b) -> each f l = Ok bs -> Forall good bs.
Proof. intros Good H%each_ok. induction H; eauto. Qed.

Fixpoint lookup {A} (key : string) (pairs : list (string * A)) : option A :=
  match pairs with [] => None | (k, v) :: rest => if k == key then Some v else lookup key rest end.

Definition mapping (v : json) := match v with Mapping pairs => Ok pairs | _ => Rejected "an object is expected" end.
Definition sequence (v : json) := match v with Sequence items => Ok items | _ => Rejected "a list is expected" end.
Definition text (v : json) := match v with Text s => Ok s | _ => Rejected "a string is expected" end.
Definition boolean (v : json) := match v with Boolean b => Ok b | _ => Rejected "true or false is expected" end.

Definition optional_field (v : json) (key : string) : option json :=
  match v with Mapping pairs => lookup key pairs | _ => None end.

(** A missing field reads as null. *)
Definition field (v : json) (key : string) : json := match optional_field v key with Some x => x | None => Null end.

(** An object with these keys and no others. *)
Definition record (v : json) (required optional : list string) : result unit :=
  do pairs <- mapping v;
  require forallb (fun key => if lookup key pairs then true else false) required else "a field is missing";
  require forallb (fun p => existsb (String.eqb (fst p)) (required ++ optional)) pairs else "a field is unknown";
  Ok tt.

Definition sequence_of (n : nat) (v : json) : result (list json) :=
  do items <- sequence v;
  require (List.length items =? n)%nat else "a list has the wrong length";
  Ok items.

Definition integer (least most : Z) (v : json) : result Z :=
  match v with
  | Integer n => require (least <=? n)%Z && (n <=? most)%Z else "an integer is out of range"; Ok n
  | _ => Rejected "an integer is expected"
  end.

Lemma integer_ok least most v n : integer least most v = Ok n -> (least <= n <= most)%Z.
Proof. destruct v; try easy. intros [? [= <-]]%require_ok. lia. Qed.

Definition below (count : nat) (v : json) : result nat := do n <- integer 0 (Z.of_nat count - 1) v; Ok (Z.to_nat n).

Lemma below_ok count v n : below count v = Ok n -> (n < count)%nat.
Proof. intros (z & ?%integer_ok & [= <-])%bind_ok. lia. Qed.

(** The value of the leading digits, their number, and what follows them. *)
Fixpoint digits (s : list ascii) (value count : Z) : Z * Z * list ascii :=
  match s with
  | [] => (value, count, s)
  | c :: rest =>
      let d := (Z.of_N (N_of_ascii c) - 48)%Z in
      if (0 <=? d)%Z && (d <=? 9)%Z then digits rest (10 * value + d) (count + 1) else (value, count, s)
  end.

(** An index that is written in a string, with no leading zero. *)
Definition index (count : nat) (key : string) : result nat :=
  match digits (list_ascii_of_string key) 0 0 with
  | (n, size, []) =>
      require (size =? 1)%Z || (1 <? size)%Z && (10 ^ (size - 1) <=? n)%Z else "an index is malformed";
      below count (Integer n)
  | _ => Rejected "an index is malformed"
  end.

Lemma index_ok count key n : index count key = Ok n -> (n < count)%nat.
Proof. unfold index. destruct (digits _ _ _) as [[] []]; [|easy]. now intros [_ ?%below_ok]%require_ok. Qed.

Definition unsigned (s : list ascii) : result Q :=
  let '(whole, size, rest) := digits s 0 0 in
  require (0 <? size)%Z else "a number is malformed";
  match rest with
  | [] => Ok (inject_Z whole)
  | mark :: rest =>
      let '(part, size, rest) := digits rest 0 0 in
      require (0 <? size)%Z && (if rest then true else false) else "a number is malformed";
      if Ascii.eqb mark "." then Ok (Qred ((whole * 10 ^ size + part) # Z.to_pos (10 ^ size)))
      else require Ascii.eqb mark "/" && (0 <? part)%Z else "a number is malformed"; Ok (Qred (whole # Z.to_pos part))
  end.

(** A string such as "-3", "22/7" or "0.125". The result is in lowest terms. *)
Definition number (v : json) : result Q :=
  do s <- text v;
  let s := list_ascii_of_string s in
  require (Z.of_nat (List.length s) <=? 4000)%Z else "a number is too long";
  match s with
  | c :: rest => if Ascii.eqb c "-" then do q <- unsigned rest; Ok (- q)%Q else unsigned s
  | [] => Rejected "a number is empty"
  end.

Definition numbers (n : nat) (v : json) : result (list Q) := do items <- sequence_of n v; each number items.
