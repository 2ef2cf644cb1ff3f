(** The network of x ↦ (x, f(x)), in which each layer carries the state: [with_state] of contraction.py. *)

From Lip Require Export Statements.Contraction Base.Json.

(** [skip] units of the layer before carry the state too. *)
Definition carrying (n skip : nat) (L : layer) : layer :=
  {| neurons := n + neurons L;
     incoming i := if (i <? n)%nat then [(i, Exact 1)]
       else map (fun p => (skip + fst p, snd p)%nat) (incoming L (i - n));
     offset i := if (i <? n)%nat then Exact 0 else offset L (i - n);
     applies i := if (i <? n)%nat then Identity else applies L (i - n) |}.

Definition skipped (net : network) (k : nat) : nat := match k with O => O | _ => inputs net end.

Definition with_state (net : network) : network :=
  let n := inputs net in
  {| inputs := n; biases_known := true;
     layers := map (fun k => carrying n (skipped net k) (layer_at net k)) (seq 0 (length (layers net)));
     guard_bits k shift :=
       let own := guard_bits net k (fun i j => shift (n + i) (skipped net k + j))%nat in
       fun i j => if (i <? n)%nat then 0%Z else own (i - n)%nat (j - skipped net k)%nat |}.

Section Carrying.
  Variables (net : network) (x : vector).
  Local Notation n := (inputs net).
  Local Notation both := (with_state net).

  Lemma carrying_layer k : (k < length (layers net))%nat ->
    layer_at both k = carrying n (skipped net k) (layer_at net k).
  Proof.
    intros K. unfold layer_at at 1. cbn [with_state layers]. set (f := fun k : nat => _).
    now rewrite (nth_indep _ _ (f O)), map_nth, seq_nth by now rewrite ?map_length, ?seq_length.
  Qed.

  Definition carried (k : nat) : Prop :=
    (forall i, (i < n)%nat -> run both (stored_biases both) x k i = x i) /\
    forall i, run both (stored_biases both) x k (skipped net k + i)%nat = run net (stored_biases net) x k i.

  Lemma carried_sum k i : (k < length (layers net))%nat -> carried k ->
    wdot (incoming (layer_at both k) (n + i)) (run both (stored_biases both) x k) + stored_biases both k (n + i)
    = wdot (incoming (layer_at net k) i) (run net (stored_biases net) x k) + stored_biases net k i /\
    applies (layer_at both k) (n + i) = applies (layer_at net k) i.
  Proof.
    intros K [_ Same]. unfold stored_biases at 2. rewrite carrying_layer by easy.
    cbn [carrying incoming offset applies].
    destruct (Nat.ltb_spec (n + i) n); [lia|]. replace (n + i - n)%nat with i by lia. split; [|easy]. f_equal.
    induction (incoming _ i) as [|[j c] r IH]; [easy|]. cbn [map wdot fst snd]. now rewrite IH, Same.
  Qed.

  Lemma all_carried k : (k <= length (layers net))%nat -> carried k.
  Proof.
    induction k as [|k IH]; [easy|]. intros K. specialize (IH ltac:(lia)). split; intros i; cbn [run skipped].
    - intros I. unfold stored_biases at 2. rewrite carrying_layer by easy.
      cbn [carrying neurons incoming offset applies].
      rewrite !(proj2 (Nat.ltb_lt _ _)) by lia. cbn [activated wdot real_value].
      rewrite (proj1 IH), Q2R_one, Q2R_zero by easy. lra.
    - destruct (carried_sum k i K IH) as [-> ->]. rewrite carrying_layer by easy. cbn [carrying neurons].
      destruct (Nat.ltb_spec (n + i) (n + neurons (layer_at net k))), (Nat.ltb_spec i (neurons (layer_at net k)));
        easy || lia.
  Qed.

  Theorem with_state_value : (0 < length (layers net))%nat ->
    (forall i, (i < n)%nat -> evaluate both (stored_biases both) x i = x i) /\
    forall i, evaluate both (stored_biases both) x (n + i)%nat = evaluate net (stored_biases net) x i.
  Proof.
    intros Deep. unfold evaluate.
    replace (length (layers both)) with (length (layers net)) by (cbn; now rewrite map_length, seq_length).
    pose proof (all_carried _ (le_n _)) as H. now destruct (length (layers net)).
  Qed.

  Theorem with_state_defined : defined both (stored_biases both) x -> defined net (stored_biases net) x.
  Proof.
    intros H k i f L I Kind. destruct (Nat.lt_ge_cases k (length (layers net))) as [K|];
      [|unfold L, layer_at in I; now rewrite nth_overflow in I].
    destruct (carried_sum k i K (all_carried k ltac:(lia))) as [E Same]. unfold L. rewrite <- E.
    apply H; [|now rewrite Same].
    rewrite carrying_layer by easy. cbn [carrying neurons]. fold L. lia.
  Qed.
End Carrying.
