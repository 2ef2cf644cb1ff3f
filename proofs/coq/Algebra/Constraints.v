(** The constraints that a sum-of-squares leaf may use, by name: the counterpart of constraints.py. *)

From Lip Require Export Algebra.Cuts Algebra.System.

Definition at_least_zero l := {| body := terms l; equality := false |}.
Definition equals_zero l := {| body := terms l; equality := true |}.

Definition as_terms (l : summands) : list (Q * list atom) :=
  map (fun p => (snd p, match fst p with Atom Unit _ _ => [] | a => [a] end)) l.

Section Constraints.
  Variables (P : problem) (G : goal) (X : region).

  (** The constraints of every unit with an uncertain slope, those of a ReLU, and those of a ReLU that is ranged. *)
  Definition of_uncertain (k i : nat) : list (string * (list (Q * list atom) * bool)) :=
    let '(s, d, w) := (Atom Ks k i, Atom Kd k i, Atom Kw k i) in
    [("sector", ([(1, [d; w]); (-1, [d; d])], false));
     ("gate", ([(2, [d]); (-1, [w]); (-1, [s; w])], true))]%Q%string.

  Definition of_open (k i : nat) : list (string * (list (Q * list atom) * bool)) :=
    let '(s, d, w) := (Atom Ks k i, Atom Kd k i, Atom Kw k i) in
    [("sign", ([(1, []); (-1, [s; s])], true));
     ("switch", ([(1, [d; w]); (-1, [d; d])], true));
     ("gated", ([(1, [d]); (-1, [s; d])], true))]%Q%string.

  Definition of_ranged (k i : nat) : list (string * (list (Q * list atom) * bool)) :=
    let '(s, d, w, z, a) := (Atom Ks k i, Atom Kd k i, Atom Kw k i, Atom Kz k i, Atom Ka k i) in
    [("phase", ([(1, [s; z])], false));
     ("on", ([(1, [s; z]); (1, [z])], false));
     ("off", ([(1, [s; z]); (-1, [z])], false));
     ("above", ([(1, [a]); (-1, [z])], false));
     ("relu", ([(1, [a; z]); (-1, [a; a])], true));
     ("value", ([(2, [a]); (-1, [z]); (-1, [s; z])], true));
     ("valued", ([(1, [a]); (-1, [s; a])], true));
     ("cross", ([(1, [d; z]); (-1, [d; a])], true));
     ("crossed", ([(1, [a; w]); (-1, [a; d])], true))]%Q%string.

  Definition of_unit (rule : string) (k i : nat) : option constraint :=
    let of_relu := of_open k i ++ if ranged P k i then of_ranged k i else [] in
    match lookup rule (of_uncertain k i ++ if relu P k i then of_relu else []) with
    | Some (l, e) => Some {| body := terms l; equality := e |}
    | None => None
    end.

  Definition ends (a : atom) : option (Q * Q) :=
    match a with
    | Atom (Kt | Kx | Ks | Ky) _ _ => Some (-1, 1)%Q
    | Atom Kz k i => Some (number_of P (low (X k i)), number_of P (high (X k i)))
    | Atom Ka k i =>
        if relu P k i then Some (number_of P (Z.max (low (X k i)) 0), number_of P (Z.max (high (X k i)) 0)) else None
    | _ => None
    end.

  Definition of_atom (rule : string) (a : atom) : option constraint :=
    if String.eqb rule "define" then
      option_map (fun l => equals_zero (((-1)%Q, [a]) :: as_terms l)) (definition P G X a)
    else if String.eqb rule "low" then option_map (fun e => at_least_zero [(1, [a]); (- fst e, [])]%Q) (ends a)
    else if String.eqb rule "high" then option_map (fun e => at_least_zero [(snd e, []); (-1, [a])]%Q) (ends a)
    else None.

  Definition ball : option constraint :=
    match norm_in P with
    | Linf => None
    | _ => Some (at_least_zero ((1%Q, []) :: map (fun i => ((-1)%Q, [Atom Kt 0 i; Atom Kt 0 i])) (seq 0 (dimension P))))
    end.

  Definition find (words : list string) : option constraint :=
    match words with
    | [word] => if String.eqb word "ball" then ball else None
    | [rule; target] =>
        match known_atom P G target, read_unit P Ks target with
        | Some a, _ => if present P G X a then of_atom rule a else None
        | None, Some (Atom _ k i) => if present P G X (Atom Ks k i) then of_unit rule k i else None
        | _, _ => None
        end
    | _ => None
    end.

  Definition named (words : list string) : result constraint :=
    match find words with Some c => Ok c | None => Rejected "there is no such constraint here" end.

  Variables (s : state) (rest : R).
  Hypotheses (WF : well_formed P) (L : lies_in P G X s).
  Local Notation v := (value P G X s rest).

  Lemma lookup_all {A} (good : A -> Prop) key pairs x :
    Forall (fun p => good (snd p)) pairs -> lookup key pairs = Some x -> good x.
  Proof. induction 1 as [|[]]; simpl; [easy|]. destruct String.eqb; [now intros [= <-]|easy]. Qed.

  Lemma of_unit_sound rule k i c : present P G X (Atom Ks k i) = true -> of_unit rule k i = Some c -> satisfied v c.
  Proof.
    intros [U Open]%present_unit.
    unfold of_unit. destruct lookup as [[l e]|] eqn:E; intros [= <-]. revert E.
    apply (lookup_all (fun p => satisfied v {| body := terms (fst p); equality := snd p |})).
    apply Forall_app. split.
    { destruct (share_range _ _ _ _ L k i U) as [B _].
      assert (0 <= share P X s k i * (1 - share P X s k i) * (sw s k i * sw s k i)) by (apply Rmult_le_pos; nra).
      repeat (apply Forall_cons || apply Forall_nil); unfold satisfied; cbn [body equality fst snd];
        rewrite eval_terms; unfold Q2R; simpl; (split; [|try easy; intros _]); lra. }
    destruct (relu P k i) eqn:Relu; [|easy]. pose proof (relu_share _ _ _ _ WF L _ _ U Open Relu) as Share.
    assert (All : Forall (fun p => satisfied v {| body := terms (fst (snd p)); equality := snd (snd p) |})
                    (of_open k i ++ of_ranged k i)).
    { destruct (phases _ _ _ _ L k i U (relu_plain _ _ _ WF Relu)) as [(S & A & E & Z)|(S & A & E & Z & _)];
        [specialize (Z Relu)|];
        repeat (apply Forall_cons || apply Forall_nil); unfold satisfied; cbn [body equality fst snd];
        rewrite eval_terms; unfold Q2R; simpl; rewrite ?Share, ?S, ?A; (split; [|try easy; intros _]); lra. }
    destruct ranged; [easy|]. rewrite app_nil_r. now apply Forall_app in All.
  Qed.

  Lemma ends_sound a l h : present P G X a = true -> ends a = Some (l, h) -> Q2R l <= v a <= Q2R h.
  Proof.
    pose proof (two_pos _ (bits_nonneg P WF)) as T.
    assert (Scaled : forall m n x, IZR m <= x * two (bits P) <= IZR n ->
      Q2R (number_of P m) <= x <= Q2R (number_of P n))
      by (intros m n x; rewrite <- (number_of_real P WF m), <- (number_of_real P WF n); split; nra).
    destruct a as [c k i|]; [|easy]. intros Present.
    pose proof (fun H => within_one P G X s rest L c k i H Present) as One.
    destruct c; try easy; cbn [ends].
    1,2,4,5: intros [= <- <-]; unfold Q2R; cbn [Qnum Qden]; specialize (One ltac:(tauto)); lra.
    - apply present_unit in Present as [U R]. destruct relu eqn:Relu; intros [= <- <-]. apply Scaled.
      pose proof (z_range _ _ _ _ L k i U R). autorewrite with real. simpl.
      destruct (phases _ _ _ _ L k i U (relu_plain _ _ _ WF Relu)) as [(_ & -> & _ & Z)|(_ & -> & _ & Z & _)];
        [specialize (Z Relu)|]; cases; nra.
    - apply present_unit in Present as [U [_ R]%andb_prop]. intros [= <- <-]. now apply Scaled, (z_range _ _ _ _ L).
  Qed.

  Lemma of_atom_sound rule a c : present P G X a = true -> of_atom rule a = Some c -> satisfied v c.
  Proof.
    intros Present. unfold of_atom, satisfied. assert (Q2R (-1) = -1) as Minus by apply (Q2R_inject (-1)).
    destruct (String.eqb rule "define").
    - destruct definition as [l|] eqn:D; intros [= <-]. cbn [body equals_zero]. rewrite eval_terms.
      cbn [sum_of fst snd product]. rewrite (definition_sound _ _ _ _ rest WF L _ _ Present D), Minus.
      replace (sum_of _ (as_terms l)) with (combined P G X s rest l); [split; intros; lra|].
      unfold as_terms. rewrite sum_of_map. apply sum_of_eq. intros [[[] ? ?|] ?] _; simpl; lra.
    - destruct (ends a) as [[l h]|] eqn:E; [apply (ends_sound _ _ _ Present) in E|now do 2 destruct String.eqb].
      destruct (String.eqb rule "low"); [|destruct (String.eqb rule "high")]; intros [= <-]; (split; [|easy]);
        cbn [body at_least_zero]; rewrite eval_terms; cbn [sum_of fst snd product];
        rewrite ?Minus, ?Q2R_opp, ?Q2R_one; lra.
  Qed.

  Lemma ball_sound c : ball = Some c -> satisfied v c.
  Proof.
    destruct (in_ball _ _ _ _ L) as [N _]. pose proof (norm_two_one (dimension P) (st s)). unfold ball. intros B.
    assert (Two : norm L2 (dimension P) (st s) <= 1) by (destruct (norm_in P); easy || lra).
    apply norm_two_le in Two as [_ Two].
    destruct (norm_in P); try easy; injection B as <-; (split; [|easy]); cbn [body at_least_zero];
      rewrite eval_terms; cbn [sum_of]; rewrite sum_of_map, sum_of_seq;
      rewrite (sum_ext _ _ (fun i => - (st s i * st s i))), sum_opp by (intros; unfold Q2R; simpl; lra);
      unfold Q2R; simpl; lra.
  Qed.

  Theorem named_sound words c : named words = Ok c -> satisfied v c.
  Proof.
    unfold named. destruct (find words) as [d|] eqn:E; intros [= <-]. revert E. unfold find.
    destruct words as [|rule [|target []]]; try easy.
    - destruct String.eqb; [apply ball_sound|easy].
    - destruct known_atom as [a|]; [|destruct read_unit as [[? k i|]|]; try easy];
        (destruct present eqn:Present; [|easy]); [now apply of_atom_sound|now apply of_unit_sound].
  Qed.
End Constraints.
