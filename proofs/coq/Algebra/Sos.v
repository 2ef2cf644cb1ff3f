(** The sum-of-squares leaf, the counterpart of sos/leaf.py:

    level - objective - Σ cuts = vᵀ Q v,  with Q semidefinite. *)

From Lip Require Export Algebra.Constraints Algebra.Gram.

Definition the_rest : atom := Atom Rest 0 0.

Section Objective.
  Variables (P : problem) (G : goal) (X : region) (b : Z).

  Fixpoint last_uncertain (layers : nat) : option nat :=
    match layers with
    | O => None
    | S k => if some (width P k) (uncertain X k) then Some k else last_uncertain k
    end.

  (** The terms of a form in the d of layer k. *)
  Definition gated (k : nat) (f : form) : row :=
    flat_map (fun t => match fst (fst t) with
                       | Atom Kd l i =>
                           if (l =? k)%nat && present P G X (Atom Kd k i) then [(i, fixed_point (snd t) b)] else []
                       | _ => []
                       end) f.

  (** r0 is o0 without the terms [r] in the d of layer k, which the objective writes as w (1 + s)/2. *)
  Definition bilinear_objective (k : nat) (r : row) : polynomial :=
    terms ((1%Q, [the_rest]) ::
           flat_map (fun '(i, c) => [(c * (1 # 2), [Atom Kw k i]); (c * (1 # 2), [Atom Ks k i; Atom Kw k i])]%Q) r).

  Definition rest_definition (k : nat) (r : row) : summands :=
    (Atom Ko 0 0, 1%Q) :: over Kd k (map (fun p => (fst p, - snd p)%Q) r).

  Definition with_rest (t : table) (k : nat) (r : row) : table :=
    let e := option_map (mix b 0 0 false) (resolve t (rest_definition k r)) in
    {| consult a := match a with Atom Rest _ _ => e | _ => consult t a end |}.

  Definition over_rows (c : kind) : polynomial :=
    terms (map (fun r => (1%Q, [Atom c 0 r; Atom Ko 0 r])) (seq 0 (count G))).

  (** The objective, whether it is the square of the goal's value, and the layer and terms that r0 leaves out. *)
  Definition objective (t : table) (bilinear : bool) : result (polynomial * bool * option (nat * row)) :=
    if (count G =? 1)%nat then
      match bilinear, last_uncertain (S (depth P)), consult t (Atom Ko 0 0) with
      | true, Some k, Some e => let r := gated k (shape e) in Ok (bilinear_objective k r, false, Some (k, r))
      | _, _, _ => Ok (terms [(1%Q, [Atom Ko 0 0])], false, None)
      end
    else
      require negb bilinear else "the bilinear objective needs a goal with one row";
      Ok match norm_out P with L1 => (over_rows Ky, false, None) | _ => (over_rows Ko, true, None) end.

  Variable s : state.
  Hypotheses (WF : well_formed P) (L : lies_in P G X s) (Hb : (bits P <= b)%Z).

  Definition rest_value (omitted : option (nat * row)) : R :=
    match omitted with Some (k, r) => output P G s 0 - dot r (fun i => share P X s k i * sw s k i) | None => 0 end.

  Lemma with_rest_faithful t k r :
    faithful P G X b s (rest_value (Some (k, r))) t -> faithful P G X b s (rest_value (Some (k, r))) (with_rest t k r).
  Proof.
    intros Table [[] l i|] e; try apply Table. cbn [with_rest consult].
    destruct resolve as [parts|] eqn:E; intros [= <-]. destruct (resolve_sound _ _ _ _ _ _ _ _ _ Table E) as [All Sum].
    apply (mix_sound _ _ (b_nonneg P b WF Hb) 0 0) in All. rewrite Sum in All.
    replace (value _ _ _ _ _ (Atom Rest l i)) with (combined P G X s (rest_value (Some (k, r))) (rest_definition k r));
      [easy|].
    unfold rest_definition. set (negated := map _ r). unfold combined. cbn [sum_of].
    fold (combined P G X s (rest_value (Some (k, r))) (over Kd k negated)). rewrite combined_over.
    cbn [value fst snd rest_value]. rewrite Q2R_one. unfold negated. clear.
    induction r as [|[j c] r IH]; cbn [map dot fst snd]; rewrite ?Q2R_opp; lra.
  Qed.

  Lemma bilinear_sound k f (r := gated k f) :
    eval (value P G X s (rest_value (Some (k, r)))) (bilinear_objective k r) = output P G s 0.
  Proof.
    clearbody r. unfold bilinear_objective. rewrite eval_terms. cbn [sum_of fst snd product]. rewrite Q2R_one.
    set (rest := rest_value _).
    replace (sum_of _ _) with (dot r (fun i => share P X s k i * sw s k i)); [unfold rest; simpl; lra|]. clearbody rest.
    induction r as [|[i c] r IH]; [easy|]. cbn [dot flat_map app sum_of fst snd]. rewrite <- IH, !Q2R_mult.
    unfold Q2R at 3 5. simpl. lra.
  Qed.

  Lemma eval_over_rows rest c :
    eval (value P G X s rest) (over_rows c) = sum (count G) (fun r => value P G X s rest (Atom c 0 r) * output P G s r).
  Proof.
    unfold over_rows. rewrite eval_terms, sum_of_map, sum_of_seq. apply sum_ext. intros.
    cbn [fst snd product]. rewrite Q2R_one. change (value _ _ _ _ _ (Atom Ko 0 i)) with (output P G s i). lra.
  Qed.

  Lemma objective_sound t bilinear p squared omitted bound :
    objective t bilinear = Ok (p, squared, omitted) -> (squared = true -> 0 <= bound) ->
    eval (value P G X s (rest_value omitted)) p <= (if squared then bound * bound else bound) ->
    goal_value P G (se s (depth P)) <= bound.
  Proof.
    unfold objective, goal_value. fold (output P G s). change (row_value P G (se s (depth P))) with (output P G s).
    destruct (count G =? 1)%nat.
    - destruct bilinear, (last_uncertain (S (depth P))), (consult t (Atom Ko 0 0)); intros [= <- <- <-] _;
        rewrite ?bilinear_sound, ?eval_terms; cbn [sum_of fst snd product value]; rewrite ?Q2R_one; lra.
    - intros H. step H as _. destruct (norm_out P); injection H as <- <- <-; rewrite eval_over_rows; intros Sign B.
      + eapply Rle_trans; [apply norm_inf_two|]. apply norm_two_le. auto.
      + apply norm_two_le. auto.
      + eapply Rle_trans; [|apply B]. apply sum_le. intros. simpl. cases; lra.
  Qed.
End Objective.

Definition quadratic_cut (p : polynomial) : bool := forallb (fun t => length (fst t) <=? 2)%nat p.

Definition mentions_values (p : polynomial) : bool :=
  existsb (fun t => existsb (fun a => match a with Atom (Ka | Kz) _ _ => true | _ => false end) (fst t)) p.

Definition sos_leaf : leaf := fun P G X node =>
  do _ <- record node ["rule"; "bound"; "bits"; "factor_bits"; "bilinear"; "cuts"]%string ["sealed"]%string;
  do factor_bits <- integer 0 max_bits (field node "factor_bits");
  do hints <- read_sealed node;
  do bound <- number (field node "bound");
  do b <- integer (bits P + 1) max_bits (field node "bits");
  do bilinear <- boolean (field node "bilinear");
  do cuts <- sequence (field node "cuts");
  do (cuts, hints) <- threaded (expand P G factor_bits (named P G X)) cuts [] hints;
  require forallb quadratic_cut cuts else "a cut is not quadratic: its identity fails";
  let proved := add (fun p => p) cuts in
  let t := substitution P G X b (mentions_values proved) in
  do (goal, squared, omitted) <- objective P G X b t bilinear;
  require negb squared || Qle_bool 0 bound else "the bound on a norm is negative";
  let level := if squared then (bound * bound)%Q else bound in
  let t := match omitted with Some (k, r) => with_rest b t k r | None => t end in
  do q <- gram b t (add (fun p => p) [term level []; scale (-1) goal; scale (-1) proved]);
  do hints <- require_psd factor_bits q hints;
  require (length hints =? 0)%nat else "a sealed leaf has a matrix too many";
  Ok bound.

Theorem sos_leaf_sound : sound_leaf sos_leaf.
Proof.
  intros P G X node proved WF H s L. unfold sos_leaf in H.
  step H as ? _. step H as factor_bits _. step H as ? _. step H as bound _. step H as b B%integer_ok.
  step H as bilinear _. step H as ? _. step H as [cuts ?] Cuts. step H as _.
  step H as [[goal squared] omitted] Goal. step H as Sign. step H as q Gram. step H as ? Psd%require_psd_sound.
  step H as _. injection H as <-. assert (Hb : (bits P <= b)%Z) by lia.
  set (rest := rest_value P G X s omitted). set (v := value P G X s rest).
  apply (threaded_all (fun p => 0 <= eval v p)) in Cuts;
    [|apply expand_sound, (named_sound _ _ _ _ _ WF L)|constructor].
  apply (gram_sound _ _ P G X s rest (b_nonneg P b WF Hb)) in Gram; [| |easy].
  - apply (objective_sound P G X b s _ _ _ _ _ _ Goal).
    + intros ->. rewrite <- Q2R_zero. now destruct (qle_spec 0 bound).
    + fold rest v in Gram |- *. rewrite eval_add in Gram. cbn [sum_of] in Gram.
      rewrite eval_term, !eval_scale, eval_add, (Q2R_inject (-1) : Q2R (-1) = -1) in Gram. cbn [product] in Gram.
      rewrite Forall_forall in Cuts. apply (sum_of_nonneg (fun p => eval v p)) in Cuts.
      change (fun p => eval v p) with (eval v) in *. destruct squared; rewrite ?Q2R_mult in Gram; lra.
  - destruct omitted as [[k r]|]; [apply with_rest_faithful; try easy|]; now apply substitution_faithful.
Qed.
