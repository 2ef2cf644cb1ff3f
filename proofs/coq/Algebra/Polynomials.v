(** Polynomials with rational coefficients in the atoms: the counterpart of polynomials.py. *)

From Lip Require Export Algebra.Atoms Algebra.Terms Algebra.Triangles.

(** Sorted, with an atom repeated for each power. *)
Definition monomial := list atom.
Definition polynomial := list (monomial * Q).

Fixpoint compare_monomials (m n : monomial) : comparison :=
  match m, n with
  | [], [] => Eq
  | [], _ => Lt
  | _, [] => Gt
  | a :: m, b :: n => compare_atoms a b or_else compare_monomials m n
  end.

Fixpoint insert (a : atom) (m : monomial) : monomial :=
  match m with
  | [] => [a]
  | b :: rest => match compare_atoms a b with Gt => b :: insert a rest | _ => a :: m end
  end.

(** The product of any atoms [m] with the sorted [n]. *)
Definition join (m n : monomial) : monomial := fold_right insert n m.

Definition qadd (p q : Q) : Q := Qred (p + q).
Definition qzero (q : Q) : bool := is_zero (Qnum q).

(** The sum of the polynomials [part a]. *)
Definition add {A} (part : A -> polynomial) (l : list A) : polynomial := gather compare_monomials qadd qzero part l.

(** [terms [(2, [x; y]); (-1, [])]] is 2xy - 1. *)
Definition term (c : Q) (m : monomial) : polynomial := if qzero c then [] else [(m, Qred c)].
Definition terms (l : list (Q * list atom)) : polynomial := add (fun t => term (fst t) (join (snd t) [])) l.

Definition multiply (p q : polynomial) : polynomial :=
  add (fun s => add (fun t => term (snd s * snd t) (join (fst s) (fst t))) q) p.

Definition scale (c : Q) (p : polynomial) : polynomial :=
  if qzero c then [] else map (fun t => (fst t, Qred (c * snd t))) p.

Section Values.
  Variable value : atom -> R.

  Fixpoint product (m : monomial) : R := match m with [] => 1 | a :: m => value a * product m end.
  Definition eval (p : polynomial) : R := sum_of (fun t => Q2R (snd t) * product (fst t)) p.

  Lemma compare_monomials_eq m n : compare_monomials m n = Eq -> m = n.
  Proof.
    revert n; induction m as [|a m IH]; intros [|b n]; try easy. simpl.
    destruct compare_atoms eqn:E; try easy. apply compare_atoms_eq in E. intros ->%IH. congruence.
  Qed.

  Lemma product_join m n : product (join m n) = product m * product n.
  Proof.
    assert (I : forall a l, product (insert a l) = value a * product l).
    { induction l as [|b l IH]; simpl; [easy|]. destruct compare_atoms; simpl; rewrite ?IH; lra. }
    induction m; simpl; [|rewrite I, IHm]; lra.
  Qed.

  Lemma qzero_real q : qzero q = true -> Q2R q = 0.
  Proof. unfold Q2R. intros ->%Z.eqb_eq. lra. Qed.

  Lemma eval_add {A} part (l : list A) : eval (add part l) = sum_of (fun a => eval (part a)) l.
  Proof.
    apply gather_sound; [apply compare_monomials_eq| |apply qzero_real].
    intros. unfold qadd. now autorewrite with real.
  Qed.

  Lemma eval_term c m : eval (term c m) = Q2R c * product m.
  Proof. unfold term, eval. destruct qzero eqn:E; cbn [sum_of fst snd]; rewrite ?Q2R_red, ?(qzero_real c E); lra. Qed.

  Lemma eval_terms l : eval (terms l) = sum_of (fun t => Q2R (fst t) * product (snd t)) l.
  Proof. unfold terms. rewrite eval_add. apply sum_of_eq. intros. rewrite eval_term, product_join. simpl. lra. Qed.

  Lemma eval_multiply p q : eval (multiply p q) = eval p * eval q.
  Proof.
    unfold multiply. rewrite eval_add, Rmult_comm. unfold eval at 3. rewrite <- sum_of_scale.
    apply sum_of_eq. intros s _. rewrite eval_add, Rmult_comm. unfold eval at 2. rewrite <- sum_of_scale.
    apply sum_of_eq. intros t _. rewrite eval_term, product_join, Q2R_mult. lra.
  Qed.

  Lemma eval_scale c p : eval (scale c p) = Q2R c * eval p.
  Proof.
    unfold scale. destruct qzero eqn:E; [rewrite (qzero_real c E); cbn; lra|].
    unfold eval. rewrite sum_of_map, <- sum_of_scale. apply sum_of_eq. intros. cbn [fst snd].
    autorewrite with real. lra.
  Qed.
End Values.

(** * Reading *)

Definition max_degree : nat := 32.

(** Atoms joined by "*", or "1". *)
Definition read_monomial (P : problem) (G : goal) (name : string) : result monomial :=
  let names := if String.eqb name "1" then [] else split_at "*" name in
  require (length names <=? max_degree)%nat else "a monomial's degree is too high";
  do atoms <- each (read_atom P G) names;
  Ok (join atoms []).

Definition read_polynomial (P : problem) (G : goal) (v : json) : result polynomial :=
  do pairs <- mapping v;
  do parts <- each (fun p => do m <- read_monomial P G (fst p); do c <- number (snd p); Ok (term c m)) pairs;
  Ok (add (fun p => p) parts).
