(** The scores at a point, and a rival's gain on the class as a combination of the outputs: classifier.py. *)

From Lip Require Export Values.Promises Claims.Evaluation.

Section Scores.
  Variables (net : network) (c : radii).

  Definition score_sign : Z := if smallest_wins c then (-1)%Z else 1%Z.

  (** The score of the rival j less that of the class k is [gain k j] · f - [gain_offset k]. *)
  Definition gain (k j : nat) : zrow :=
    let s := score_sign in
    if threshold c then [(O, if (k =? 0)%nat then s else - s)%Z]
    else if (k <? j)%nat then [(k, - s)%Z; (j, s)] else [(j, s); (k, - s)%Z].

  Definition gain_offset (k : nat) : Q :=
    match threshold c with Some t => inject_Z (if (k =? 0)%nat then score_sign else - score_sign) * t | None => 0 end.

  Definition score_blur (outputs : nat -> blur) (j : nat) : blur :=
    let (m, r) := match threshold c with None => outputs j | Some t => if (j =? 0)%nat then (t, 0%Q)
      else outputs O end in
    ((inject_Z score_sign * m)%Q, r).

  (** At most the score of k less that of j. *)
  Definition lead (outputs : nat -> blur) (k j : nat) : Q :=
    let (a, b) := (score_blur outputs k, score_blur outputs j) in Qred (fst a - snd a - (fst b + snd b)).

  Definition rivals (k : nat) : list nat := filter (fun j => negb (j =? k)%nat) (seq 0 (class_count net c)).

  Lemma in_rivals k j : In j (rivals k) <-> (j < class_count net c)%nat /\ j <> k.
  Proof. unfold rivals. rewrite filter_In, in_seq, negb_true_iff, Nat.eqb_neq. lia. Qed.

  Lemma gain_real k j : (0 < output_count net)%nat -> (k < class_count net c)%nat -> In j (rivals k) ->
    of_outputs net (gain k j) /\
    forall x, score net c x j - score net c x k = rdot (gain k j) (function_of net x) - Q2R (gain_offset k).
  Proof.
    rewrite in_rivals. unfold class_count, of_outputs, gain, gain_offset, score, score_sign. intros M K [J N].
    destruct (threshold c); [|destruct (Nat.ltb_spec k j)]; (split; [rewrite !ascending_cons; cbn [ascending]; lia|]);
      intros x.
    1: destruct (Nat.eqb_spec k 0), (Nat.eqb_spec j 0); try lia.
    all: autorewrite with real; destruct (smallest_wins c); simpl; lra.
  Qed.

  Lemma lead_below l x k j : all_near l (function_of net x) ->
    Q2R (lead (of_list (0, 0)%Q l) k j) <= score net c x k - score net c x j.
  Proof.
    intros Near. assert (N : forall i, near (score_blur (of_list (0, 0)%Q l) i) (score net c x i)).
    { intros i. generalize (Near i) (Near O). unfold score_blur, score, score_sign, of_list, near.
      destruct (nth i l _), (nth 0 l _), (threshold c); [destruct (i =? 0)%nat|]; cbn [fst snd]; autorewrite with real;
        rewrite !abs_le; destruct (smallest_wins c); lra. }
    generalize (N k) (N j). unfold lead, near. autorewrite with real. rewrite !abs_le. lra.
  Qed.
End Scores.
