(** The matrix of a sum of products of forms, Σ F·G, as a triangle over a list of variables.

    The forms are sorted like the variables, so each row takes the first term off the forms that have it. *)

From Lip Require Export Algebra.Estimates.

(** The coefficient of [v] if the form starts with it, and the rest. *)
Definition peel (v : variable) (f : form) : Z * form :=
  match f with
  | (u, c) :: rest => match compare_variables u v with Eq => (c, rest) | _ => (0%Z, f) end
  | [] => (0%Z, f)
  end.

Fixpoint spread (vs : list variable) (f : form) : option (list Z) :=
  match f, vs with
  | [], _ => Some []
  | _, [] => None
  | _, v :: vs => let '(c, f) := peel v f in option_map (cons c) (spread vs f)
  end.

Definition is_empty (f : form) : bool := match f with [] => true | _ => false end.
Definition merge_forms : form -> form -> form := merge compare_variables Z.add is_zero.

(** Twice the sum of the products. *)
Fixpoint outer (vs : list variable) (pairs : list (form * form)) : option triangle :=
  match vs with
  | [] => if forallb (fun p => is_empty (fst p)) pairs then Some [] else None
  | v :: vs =>
      let peeled := map (fun p => (peel v (fst p), peel v (snd p))) pairs in
      let half := total_of (fun '((f, _), (g, _)) => f * g)%Z peeled in
      match spread vs (add_forms (fun '((f, F), (g, G)) => merge_forms (scale_form f G) (scale_form g F)) peeled) with
      | Some row => option_map (cons ((half + half)%Z :: row)) (outer vs (map (fun '((_, F), (_, G)) => (F, G)) peeled))
      | None => None
      end
  end.

Definition variables_of (pairs : list (form * form)) : list variable :=
  let marked := map (fun t : variable * Z => (fst t, tt)) in
  let union := merge compare_variables (fun _ _ => tt) (fun _ => false) in
  map fst (gather compare_variables (fun _ _ => tt) (fun _ => false) (fun p => union (marked (fst p)) (marked (snd p))) pairs).

Section Values.
  Variables (b : Z) (value : atom -> R).
  Local Notation form_value := (form_value b value).
  Local Notation variable_value := (variable_value b value).

  Lemma peel_sound v f : form_value f = IZR (fst (peel v f)) * variable_value v + form_value (snd (peel v f)).
  Proof.
    destruct f as [|[u c] f]; cbn [peel]; [|destruct compare_variables eqn:E]; cbn [fst snd]; try lra.
    now apply compare_variables_eq in E as ->.
  Qed.

  Lemma spread_sound vs f row : spread vs f = Some row -> inner row (map variable_value vs) = form_value f.
  Proof.
    revert f row; induction vs as [|v vs IH]; intros [|t f] row; try (now intros [= <-]); try easy.
    cbn [spread]. rewrite (peel_sound v). destruct peel as [c g]. destruct (spread vs g) eqn:E; intros [= <-].
    simpl. now rewrite (IH _ _ E).
  Qed.

  Lemma merge_forms_value f g : form_value (merge_forms f g) = form_value f + form_value g.
  Proof. apply merge_sound; [apply compare_variables_eq|apply plus_IZR|now intros c ->%Z.eqb_eq]. Qed.

  Theorem outer_sound vs pairs m : outer vs pairs = Some m ->
    length m = length vs /\
    quad m (map variable_value vs) = 2 * sum_of (fun p => form_value (fst p) * form_value (snd p)) pairs.
  Proof.
    revert pairs m; induction vs as [|v vs IH]; intros pairs m; cbn [outer].
    - destruct forallb eqn:E; intros [= <-]. split; [easy|]. simpl.
      induction pairs as [|[[|] g] pairs IH]; simpl in *; [lra| |easy]. specialize (IH E). change (form_value []) with 0. lra.
    - destruct spread as [row|] eqn:S; [|easy]. destruct outer as [rest|] eqn:E; intros [= <-].
      destruct (IH _ _ E) as [N Q]. split; [simpl; lia|]. cbn [map quad hd tl].
      rewrite Q, (spread_sound _ _ _ S), plus_IZR, total_of_real, add_forms_value. clear.
      induction pairs as [|[F G] pairs IH]; cbn [map sum_of fst snd]; [lra|].
      rewrite (peel_sound v F), (peel_sound v G). destruct (peel v F), (peel v G). cbn [fst snd].
      rewrite merge_forms_value, !scale_form_value, mult_IZR. lra.
  Qed.
End Values.
