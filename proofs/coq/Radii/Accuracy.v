(** The certified accuracy, from what holds of each sample: `accuracy` and `at_most` of radii.py. *)

From Lip Require Export Statements.Radii Base.Arrays.

Definition is_wrong (s : sample) (k : nat) : bool := match label s with Some l => negb (l =? k)%nat | None => false end.

Definition surely_right (r : Q) (s : sample) : bool :=
  match its_class s with Some k => negb (is_wrong s k) && Qle_bool r (safe_within s) | None => false end.

Definition surely_wrong (r : Q) (s : sample) : bool :=
  match its_class s with
  | Some k => is_wrong s k || match lost_within s with Some lost => Qle_bool lost r | None => false end
  | None => false
  end.

Definition accuracy_at (l : list sample) (r : Q) : accuracy :=
  Build_accuracy r (length (filter (surely_right r) l)) (length l - length (filter (surely_wrong r) l)).

Section Counts.
  Variables (net : network) (c : radii).

  Lemma counted (test : sample -> bool) (property : sample -> Prop) l :
    Forall (fun s => test s = true -> property s) l ->
    (length (filter test l) <= length l)%nat /\ at_least (length (filter test l)) property l.
  Proof.
    induction 1 as [|s l H _ [? IH]]; [easy|]. cbn [filter]. destruct (test s); cbn [length at_least]; (split; [lia|]);
      auto.
    right. rewrite Nat.sub_succ, Nat.sub_0_r. auto.
  Qed.

  Lemma one_class x k l : has_class net c x k -> has_class net c x l -> k = l.
  Proof.
    intros [K A] [L B]. destruct (Nat.eq_dec k l) as [|N]; [easy|]. specialize (A l L (not_eq_sym N)).
    specialize (B k K N). lra.
  Qed.

  Lemma perturbs_farther s r r' y : Qle_bool r r' = true -> perturbs net c s r y -> perturbs net c s r' y.
  Proof. intros L%Qle_bool_iff%Qle_Rle (? & ? & ?). do 2 (split; [easy|]). lra. Qed.

  Theorem accuracy_sound r : Forall (sample_holds net c) (samples c) ->
    accuracy_holds net c (accuracy_at (samples c) r).
  Proof.
    intros All. split; cbn [accuracy_at fewest greatest_count at_radius].
    - apply counted. revert All. apply Forall_impl. unfold surely_right, is_wrong, sample_holds. intros s H.
      destruct (its_class s) as [k|]; [|easy]. destruct (H k eq_refl) as [[Own Near] _]. intros [Label R]%andb_true_iff.
      exists k. split; [|split; eauto using perturbs_farther].
      destruct (label s) as [l|]; [right|now left]. destruct (Nat.eqb_spec l k); [congruence|easy].
    - destruct (counted (surely_wrong r) (fun s => ~ right_within net c r s) (samples c)) as [Few Count].
      2: now replace (_ - _)%nat with (length (filter (surely_wrong r) (samples c))) by lia.
      revert All. apply Forall_impl. unfold surely_wrong, is_wrong, sample_holds. intros s H.
      destruct (its_class s) as [k|]; [|easy]. destruct (H k eq_refl) as [[Own _] Attack].
      intros W (l & Label & <-%(one_class _ _ _ Own) & Near).
      destruct (lost_within s) as [lost|]; destruct Label as [E|E]; rewrite E, ?Nat.eqb_refl in W; try easy;
        destruct (Attack lost eq_refl) as (y & Y & []); apply Near, (perturbs_farther _ _ _ _ W Y).
  Qed.
End Counts.
