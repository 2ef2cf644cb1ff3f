(** The cut rule, the counterpart of cuts.py: a polynomial that is non-negative by its very form.

      cut = Σ (Gram form × product of inequalities) + Σ (polynomial × equality) *)

From Lip Require Export Algebra.Psd Algebra.Polynomials.
Local Open Scope string_scope.

(** [body] = 0 if it is an equality, else [body] >= 0. *)
Record constraint := { body : polynomial; equality : bool }.

Definition satisfied (value : atom -> R) (c : constraint) : Prop :=
  0 <= eval value (body c) /\ (equality c = true -> eval value (body c) = 0).

(** Like [each], for steps that use up sealed matrices. The results come in reverse. *)
Fixpoint threaded {A B} (f : A -> sealed -> result (B * sealed)) (l : list A) (done : list B) (hints : sealed) :=
  match l with
  | [] => Ok (done, hints)
  | a :: l => do (b, hints) <- f a hints; threaded f l (b :: done) hints
  end.

Lemma threaded_all {A B} (good : B -> Prop) f (l : list A) :
  (forall a hints b rest, f a hints = Ok (b, rest) -> good b) ->
  forall done hints all rest, Forall good done -> threaded f l done hints = Ok (all, rest) -> Forall good all.
Proof.
  intros F. induction l as [|a l IH]; simpl; intros done hints all rest D H; [congruence|].
  step H as [b ?] E. eapply IH; [|exact H]. eauto.
Qed.

Lemma each_all {A B} (good : B -> Prop) f (l : list A) all :
  (forall a b, f a = Ok b -> good b) -> each f l = Ok all -> Forall good all.
Proof. intros F H%each_ok. induction H; eauto. Qed.

Definition max_products : Z := 1000000.

Section Cuts.
  Variables (P : problem) (G : goal) (factor_bits : Z).

  (** The constraint that some words name. *)
  Variable named : list string -> result constraint.

  Definition times (p q : polynomial) : result polynomial :=
    require (Z.of_nat (length p) * Z.of_nat (length q) <=? max_products)%Z else "a product has too many terms";
    Ok (multiply p q).

  Fixpoint all_of (c : constraint) (others : list constraint) : result constraint :=
    match others with
    | [] => Ok c
    | d :: others => do p <- times (body c) (body d); all_of {| body := p; equality := equality c || equality d |} others
    end.

  (** Names of constraints joined by " * ", or "1" for none. *)
  Definition read_product (names : string) : result constraint :=
    let parts := if String.eqb names "1" then [] else pieces (String.eqb "*") (split_at " " names) in
    require (length parts <=? max_degree)%nat else "a product has too many constraints";
    do factors <- each named parts;
    match factors with [] => Ok {| body := term 1 []; equality := false |} | c :: others => all_of c others end.

  Definition multiple (p : string * json) : result polynomial :=
    do c <- read_product (fst p);
    do multiplier <- number (snd p);
    require equality c || Qle_bool 0 multiplier else "a multiplier is negative";
    Ok (scale multiplier (body c)).

  Definition vanishing (p : string * json) : result polynomial :=
    do c <- read_product (fst p);
    require equality c else "a constraint is no equality";
    do factor <- read_polynomial P G (snd p);
    times factor (body c).

  Definition lcm (a : positive) (q : Q) : positive :=
    Z.to_pos (Zpos a * (Zpos (Qden q) / Z.gcd (Zpos a) (Zpos (Qden q)))).

  Definition gram_form (n : nat) (basis : nat -> monomial) (gram : matrix) (common : positive) : polynomial :=
    add (fun i => add (fun j => term (gram i j # common) (join (basis i) (basis j))) (seq 0 n)) (seq 0 n).

  Definition square (v : json) (hints : sealed) : result (polynomial * sealed) :=
    do _ <- record v ["times"; "basis"; "gram"] [];
    do names <- sequence (field v "basis");
    do basis <- each (fun name => do name <- text name; read_monomial P G name) names;
    let n := length basis in
    require (0 <? n)%nat else "a basis is empty";
    do rows <- sequence_of n (field v "gram");
    do rows <- each (numbers n) rows;
    let common := fold_left (fun a row => fold_left lcm row a) rows 1%positive in
    let integral q := (Qnum q * (Zpos common / Zpos (Qden q)))%Z in
    let gram := of_list (fun _ => 0%Z) (map (fun row => of_list 0%Z (map integral row)) rows) in
    do hints <- require_psd_matrix factor_bits n gram hints;
    do names <- text (field v "times");
    do c <- read_product names;
    do p <- times (gram_form n (of_list [] basis) gram common) (body c);
    Ok (p, hints).

  Definition optional {A} (read : json -> result (list A)) (v : json) (key : string) : result (list A) :=
    match optional_field v key with Some x => read x | None => Ok [] end.

  Definition expand (cut : json) (hints : sealed) : result (polynomial * sealed) :=
    do _ <- record cut [] ["multipliers"; "squares"; "equalities"];
    do multipliers <- optional mapping cut "multipliers";
    do multiples <- each multiple multipliers;
    do squares <- optional sequence cut "squares";
    do (parts, hints) <- threaded square squares multiples hints;
    do equalities <- optional mapping cut "equalities";
    do zeros <- each vanishing equalities;
    Ok (add (fun p => p) (zeros ++ parts), hints).

  Variable value : atom -> R.
  Hypothesis named_sound : forall words c, named words = Ok c -> satisfied value c.

  Let nonnegative p := 0 <= eval value p.

  Lemma times_sound p q r : times p q = Ok r -> eval value r = eval value p * eval value q.
  Proof. intros [_ [= <-]]%require_ok. apply eval_multiply. Qed.

  Lemma read_product_sound names c : read_product names = Ok c -> satisfied value c.
  Proof.
    intros H. step H as _. step H as factors F.
    apply (each_all _ _ _ _ named_sound) in F. destruct F as [|first rest C F].
    - injection H as <-. split; [|easy]. cbn [body]. rewrite eval_term, Q2R_one. simpl. lra.
    - revert first C H. induction F as [|d rest [D D0] _ IH]; intros first [C C0] H; [now injection H as <-|].
      cbn [all_of] in H. step H as p E%times_sound. revert H. apply IH. split; cbn [body equality]; rewrite E; [nra|].
      intros [->%C0 | ->%D0]%orb_prop; lra.
  Qed.

  Lemma multiple_sound p q : multiple p = Ok q -> nonnegative q.
  Proof.
    intros H. step H as c [C C0]%read_product_sound. step H as m _. step H as E. injection H as <-.
    unfold nonnegative. rewrite eval_scale. apply orb_prop in E as [->%C0|E]; [lra|].
    destruct (qle_spec 0 m) as [M|]; [|easy]. rewrite Q2R_zero in M. nra.
  Qed.

  Lemma vanishing_sound p q : vanishing p = Ok q -> nonnegative q.
  Proof.
    intros H. step H as c [_ C0]%read_product_sound. step H as E. step H as f _.
    unfold nonnegative. rewrite (times_sound _ _ _ H), C0 by easy. lra.
  Qed.

  Lemma eval_gram_form n basis gram common :
    eval value (gram_form n basis gram common) = quadratic n gram (fun i => product value (basis i)) * / IZR (Zpos common).
  Proof.
    unfold gram_form, quadratic. rewrite eval_add, sum_of_seq. one_sum. apply sum_ext. intros i _.
    rewrite eval_add, sum_of_seq. one_sum. apply sum_ext. intros j _.
    rewrite eval_term, product_join. unfold Q2R. simpl. lra.
  Qed.

  Lemma square_sound v hints p rest : square v hints = Ok (p, rest) -> nonnegative p.
  Proof.
    intros H. step H as ? _. step H as ? _. step H as basis _. step H as _. step H as ? _. step H as rows _.
    step H as ? Psd. step H as ? _. step H as c [C _]%read_product_sound. step H as q E%times_sound.
    injection H as <- _. unfold nonnegative. rewrite E, eval_gram_form. repeat apply Rmult_le_pos; [| |easy].
    - apply (require_psd_matrix_sound _ _ _ _ _ Psd).
    - now apply Rlt_le, Rinv_0_lt_compat, IZR_lt.
  Qed.

  Theorem expand_sound cut hints p rest : expand cut hints = Ok (p, rest) -> 0 <= eval value p.
  Proof.
    intros H. step H as ? _. step H as ? _. step H as multiples M. step H as ? _. step H as [parts ?] S.
    step H as ? _. step H as zeros Z. injection H as <- _.
    apply (each_all _ _ _ _ multiple_sound) in M. apply (each_all _ _ _ _ vanishing_sound) in Z.
    apply (threaded_all _ _ _ square_sound _ _ _ _ M) in S.
    rewrite eval_add. apply sum_of_nonneg, Forall_forall, Forall_app. now split.
  Qed.
End Cuts.
