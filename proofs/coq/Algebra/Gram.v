(** The matrix Q of a quadratic polynomial in the atoms: [gram] of sos/leaf.py.

    Each atom is replaced by its rounded form, and what that can hide is taken off Q's constant. So if Q is
    semidefinite, the polynomial is not negative. *)

From Lip Require Export Algebra.Psd Algebra.Forms Algebra.Outer.

(** A quadratic polynomial as Σ atom × linear combination. Neighbours with the same first atom share a group. *)
Fixpoint grouped (p : polynomial) : option (list (atom * summands)) :=
  match p with
  | [] => Some []
  | (m, c) :: p =>
      let '(a, second) := (hd the_one m, (hd the_one (tl m), c)) in
      match tl (tl m), grouped p with
      | [], Some ((a', l) :: groups) =>
          Some match compare_atoms a a' with Eq => (a, second :: l) :: groups | _ => (a, [second]) :: (a', l) :: groups end
      | [], Some [] => Some [(a, [second])]
      | _, _ => None
      end
  end.

Section Gram.
  Variables (b : Z) (t : table).

  (** The most by which the product of two forms, and the rounding of its coefficient, can mislead. *)
  Definition hidden (first : estimate) (p : part) : Z :=
    let second := known p in
    Z.abs (qdown (snd p) b) * (error first * (magnitude second + error second) + magnitude first * error second)
    + magnitude first * magnitude second * b2z (qloses (snd p) b).

  Definition substituted (group : atom * summands) : result (form * form * Z) :=
    match consult t (fst group), resolve t (snd group) with
    | Some first, Some parts => Ok (shape first, weighted b parts, total_of (hidden first) parts)
    | _, _ => Rejected "there is no such atom here"
    end.

  Definition gram (p : polynomial) : result triangle :=
    match grouped p with
    | None => Rejected "a polynomial is not quadratic"
    | Some groups =>
        do products <- each substituted groups;
        let one := (the_one, Z.shiftl 1 b) in
        let pairs := ([(one, 1)], [(one, - total_of snd products)])%Z :: map fst products in
        let variables := variables_of pairs in
        require (Z.of_nat (length variables) <=? max_order)%Z else "the leaf's matrix is too large";
        match outer variables pairs with Some m => Ok m | None => Rejected "a form is out of order" end
    end.

  Variables (P : problem) (G : goal) (X : region) (s : state) (rest : R).
  Local Notation v := (value P G X s rest).
  Local Notation T := (two b).
  Hypotheses (Hb : (0 <= b)%Z) (Table : faithful P G X b s rest t).

  Let group_value (g : atom * summands) := v (fst g) * combined P G X s rest (snd g).

  Lemma grouped_sound p groups : grouped p = Some groups -> eval v p = sum_of group_value groups.
  Proof.
    revert groups; induction p as [|[m c] p IH]; intros groups; [now intros [= <-]|].
    cbn [grouped]. destruct (tl (tl m)) eqn:Short; [|easy].
    assert (M : product v m = v (hd the_one m) * v (hd the_one (tl m))).
    { assert (v the_one = 1) by easy. destruct m as [|? [|? [|]]]; try easy; cbn [product hd tl]; nra. }
    change (eval v ((m, c) :: p)) with (Q2R c * product v m + eval v p). rewrite M.
    destruct (grouped p) as [[|[a l] others]|]; intros [= <-]; rewrite (IH _ eq_refl);
      [|destruct compare_atoms eqn:E; [apply compare_atoms_eq in E as <-|..]];
      unfold group_value, combined; cbn [sum_of fst snd]; lra.
  Qed.

  Lemma hidden_sound first x p : estimates b v first x -> estimates b v (known p) (v (named_by p)) ->
    form_value b v (shape first) * (IZR (qdown (snd p) b) * form_value b v (shape (known p))) - IZR (hidden first p)
    <= T * T * T * x * (Q2R (snd p) * v (named_by p)).
  Proof.
    intros [E1 M1] [E2 M2]. unfold hidden. autorewrite with real. pose proof (qdown_spec (snd p) b Hb) as C.
    set (F := form_value b v (shape first)) in *. set (H := form_value b v (shape (known p))) in *.
    set (y := v (named_by p)) in *. set (c := IZR (qdown _ _)) in *.
    assert (M : Rabs H <= IZR (magnitude (known p)) + IZR (error (known p))) by (clear - E2 M2; cases; lra).
    pose proof (abs_mul_le _ _ _ _ (Rle_refl (Rabs c)) (abs_mul_le _ _ _ _ E1 M)) as A%abs_le.
    pose proof (abs_mul_le _ _ _ _ (Rle_refl (Rabs c)) (abs_mul_le _ _ _ _ M1 E2)) as B%abs_le.
    assert (D : Rabs (Q2R (snd p) * T - c) <= IZR (b2z (qloses (snd p) b))) by (apply abs_le; lra).
    pose proof (abs_mul_le _ _ _ _ D (abs_mul_le _ _ _ _ M1 M2)) as ?%abs_le. lra.
  Qed.

  Lemma substituted_sound group f g slack : substituted group = Ok (f, g, slack) ->
    form_value b v f * form_value b v g - IZR slack <= T * T * T * group_value group.
  Proof.
    unfold substituted, group_value. destruct consult as [first|] eqn:E; [|easy].
    destruct resolve as [parts|] eqn:R; intros [= <- <- <-].
    destruct (resolve_sound _ _ _ _ _ _ _ _ _ Table R) as [All <-]. rewrite weighted_value, total_of_real. clear R.
    induction parts as [|p parts IH]; cbn [sum_of]; [lra|].
    pose proof (hidden_sound _ _ p (Table _ _ E) (All p (or_introl eq_refl))).
    specialize (IH (fun q H => All q (or_intror H))). lra.
  Qed.

  Theorem gram_sound p m : gram p = Ok m -> semidefinite m -> 0 <= eval v p.
  Proof.
    unfold gram. destruct grouped as [groups|] eqn:E; [|easy]. rewrite (grouped_sound _ _ E). intros H Psd.
    step H as products Each%each_ok. step H as _. destruct outer as [q|] eqn:O; [injection H as ->|easy].
    apply (outer_sound b v) in O as [N Q]. epose proof (Psd _ ltac:(rewrite N; apply (map_length (variable_value b v)))) as H.
    rewrite Q in H. clear - H Each Hb Table. pose proof (two_pos b Hb) as Pos.
    assert (One : variable_value b v (the_one, Z.shiftl 1 b) = 1).
    { unfold variable_value. cbn [fst snd value the_one]. rewrite shiftl_real by easy. cases; lra. }
    cbn [sum_of fst snd] in H. unfold form_value at 1 2 in H. cbn [sum_of fst snd] in H.
    rewrite One, opp_IZR, total_of_real, sum_of_map in H.
    apply Rmult_le_reg_l with (T * T * T); [repeat apply Rmult_lt_0_compat; easy|].
    enough (sum_of (fun p => form_value b v (fst (fst p)) * form_value b v (snd (fst p))) products
            - sum_of (fun p => IZR (snd p)) products <= T * T * T * sum_of group_value groups) by lra.
    clear H. induction Each as [|group [[f g] slack] ? ? ?%substituted_sound]; cbn [sum_of fst snd]; lra.
  Qed.
End Gram.
