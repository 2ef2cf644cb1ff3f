(** The forward pass on a cell: the pre-activations, the slopes and the tangents as affine forms. The counterpart of
    `linearise` in second_order/layers.py.

    There is a symbol for each axis of the cell, and one for the error at each chosen unit. The tangent along each
    direction has the first [shared] of those, and then symbols for its own errors. *)

From Lip Require Export Cells.Lines.
From Lip Require Import Rules.Points.

(** A layer's slopes, and per direction an interval around its incoming tangents. *)
Record linearised := { layer_slopes : slope_form; tangent_centre : nat -> nat -> Z; tangent_radius : nat -> nat -> Z }.

Record advance := { value_form : form; tangent_form : nat -> form; shared : nat; done : nat -> linearised }.

Section Linearise.
  Local Open Scope Z_scope.
  Variables (P : problem) (X : region) (role : nat -> roles) (A : nat -> affine) (axis : nat -> bool).
  Variable own : nat -> nat -> bool.
  Local Notation b := (bits P).

  Definition first_tangents : nat -> form := memo (dimension P) (fun d =>
    through b (dimension P) (width P 0) (A O) (fun _ => 0) (exactly (set (fun _ => 0) d (one P)))).

  Definition enter (tangents : nat -> form) (cell : span) : advance :=
    let zero (_ : nat) := 0 in
    let centre := memo (width P 0) (fun i => down (bottom cell i + top cell i) 1) in
    Build_advance (with_symbols (width P 0) axis (fun i => top cell i - centre i) (exactly centre)) tangents 0
      (fun _ => Build_linearised (Build_slope_form 0 (fun _ => zero) zero zero zero zero zero) (fun _ => zero)
        (fun _ => zero)).

  (** Into the layer after k. *)
  Definition next_advance (k : nat) (F : advance) : advance :=
    let '(n, m, map, wanted) := (width P k, width P (S k), A (S k), own (S k)) in
    let z := restrained P X role (S k) (through b n m map (mbias map) (value_form F)) in
    let w := memo (dimension P) (fun d => through b n m map (fun _ => 0) (tangent_form F d)) in
    let lines := layer_lines P X role (S k) z in
    let slopes := slopes_on b m (fun i => snd (lines i)) (partner (role (S k))) z in
    {| value_form := with_symbols m wanted (fun i => fit_error (fst (lines i))) (on_line b m
      (fun i => fst (lines i)) z);
       tangent_form := memo (dimension P) (fun d =>
         let w := padded (shared F) (symbols z) (w d) in
         with_symbols m wanted (missed b m slopes w) (affine_product b m slopes w));
       shared := symbols z;
       done := set (done F) (S k)
         (Build_linearised slopes (fun d => origin (w d)) (memo (dimension P) (fun d => memo m (form_reach (w d))))) |}.

  Fixpoint advance_to (first : advance) (k : nat) : advance :=
    match k with O => first | S k => next_advance k (advance_to first k) end.
End Linearise.

Section Sound.
  Variables (P : problem) (G : goal) (X : region) (role : nat -> roles) (s : state).
  Hypotheses (WF : well_formed P) (L : lies_in P G X s) (Valid : valid_pairs P role = true).
  Hypothesis Ranged : forall k i, is_unit P k i -> ranged P k i = true.
  Local Notation b := (bits P).
  Local Notation u := (two (bits P)).
  Local Notation A := (rewritten P role).
  Local Notation W := (new_weights P role).
  Let Bits := bits_nonneg P WF.
  Let Positive := two_pos _ Bits.

  (** In the rewritten network, the tangents along direction d that enter the weights of layer k, and that leave
    them. *)
  Fixpoint along (d k : nat) : vector :=
    match k with
    | O => fun j => IZR (b2z (j =? d)%nat)
    | S k => fun j => new_slope role s k j * times_matrix (fan_in P k) (W k) (along d k) j
    end.

  Definition arriving (d k : nat) : vector := times_matrix (fan_in P k) (W k) (along d k).

  Lemma times_scaled n M v i : times_matrix n M (fun j => v j * u) i = times_matrix n M v i * u.
  Proof. unfold times_matrix. one_sum. apply sum_ext. intros. lra. Qed.

  Lemma input_slope j : (j < width P 0)%nat -> role O j = None /\ new_slope role s 0 j = 1.
  Proof.
    intros J. assert (U : is_unit P 0 j) by (split; [lia|easy]). unfold new_slope. rewrite (ends_unpaired P) by auto.
    pose proof (slope_phase _ _ _ _ L 0 j U (inputs_plain P j WF)) as One. now rewrite inputs_straight in One.
  Qed.

  Theorem tangents_combine : forall k, (k <= depth P)%nat ->
    stands_for P role k (fun j => sum (dimension P) (fun d => along d (S k) j * st s d)) (se s k).
  Proof.
    assert (Step : forall k, (k <= depth P)%nat ->
      (forall i, (i < width P k)%nat ->
         times_matrix (fan_in P k) (W k) (fun j => sum (dimension P) (fun d => along d k j * st s d)) i
           = mix (role k) (sw s k) i) ->
      stands_for P role k (fun j => sum (dimension P) (fun d => along d (S k) j * st s d)) (se s k)).
    { intros k K Mix i I.
      assert (E : forall j, (j < width P k)%nat ->
        sum (dimension P) (fun d => along d (S k) j * st s d) = new_slope role s k j * mix (role k) (sw s k) j).
      { intros j J. rewrite <- Mix by easy. cbn [along]. unfold times_matrix.
        erewrite (sum_ext (fan_in P k)) by (intros; symmetry; apply sum_scale). rewrite sum_swap, <- sum_scale.
        apply sum_ext. intros. one_sum. apply sum_ext. intros. lra. }
      rewrite E by easy. destruct (role k i) as [[second j]|] eqn:R.
      2: { unfold new_slope, mix. now rewrite R, (e_sloped _ _ _ _ L). }
      destruct (pair_spec P role Valid k i _ _ (conj K I) R) as (J & Back & [_ Si]%(square_unit P G X s L)); [|easy].
      destruct (pair_spec P role Valid k j _ _ (conj K J) Back) as (_ & _ & [_ Sj]%(square_unit P G X s L)); [|easy].
      rewrite E, !(e_sloped _ _ _ _ L), Si, Sj by easy. unfold new_slope, mix. rewrite R, Back, R.
      destruct second; simpl; lra. }
    induction k as [|k IH]; intros K; apply Step; auto; intros i I.
    - unfold times_matrix, new_weights, mix. rewrite (proj1 (input_slope i I)), (w_linear _ _ _ _ L) by easy.
      rewrite (wdot_dense _ _ _ _ (rows_ascend P WF 0 i (conj K I))). apply sum_ext. intros j J. cbn [along].
      rewrite (sum_single _ _ j J), Nat.eqb_refl by (intros d _ ->%not_eq_sym%Nat.eqb_neq; simpl; lra).
      unfold weights. cbn. lra.
    - cbn [fan_in]. rewrite (rewriting_keeps P role WF Valid k i _ _ (conj K I) (IH ltac:(lia))). unfold mix.
      destruct (role (S k) i) as [[second j]|] eqn:R; [destruct (pair_spec P role Valid _ i _ _ (conj K I) R)|];
        now rewrite !(w_linear _ _ _ _ L).
  Qed.

  Definition describes_layer (count l : nat) (Y : linearised) (eps : vector) : Prop :=
    (slope_symbols (layer_slopes Y) <= count)%nat /\
      slopes_hold b (width P l) (layer_slopes Y) eps (new_slope role s l) /\
    forall d j, (d < dimension P)%nat -> (j < width P l)%nat ->
      Rabs (arriving d l j * u - IZR (tangent_centre Y d j)) <= IZR (tangent_radius Y d j).

  Record has_advanced (k : nat) (F : advance) (eps : vector) : Prop := {
    advance_cube : in_cube eps;
    advance_shared : (shared F <= symbols (value_form F))%nat;
    advance_values : exists a, stands_for P role k a (fun i => sa s k i * u) /\
      form_holds (width P k) (value_form F) eps a;
    advance_tangents : forall d, (d < dimension P)%nat -> (shared F <= symbols (tangent_form F d))%nat /\
      exists eta, in_cube eta /\ agree (shared F) eps eta /\
        form_holds (width P k) (tangent_form F d) eta (fun j => along d (S k) j * u);
    advance_layers : forall l, (0 < l <= k)%nat -> describes_layer (shared F) l (done F l) eps }.

  Lemma tangents_through k d F eta : (k <= depth P)%nat -> in_cube eta ->
    form_holds (fan_in P k) F eta (fun j => along d k j * u) ->
    form_holds (width P k) (through b (fan_in P k) (width P k) (A k) (fun _ => 0%Z) F) eta
      (fun j => arriving d k j * u).
  Proof.
    intros K Cube H. eapply (through_holds _ _ Bits Cube); [now apply rewritten_matches|apply H|]. intros i _.
    rewrite times_scaled. unfold arriving. pose proof (b2z_range (inexact (A k) i)). apply abs_le. lra.
  Qed.

  Lemma entered axis cell : inside (width P 0) cell (fun i => sz s 0 i * u) ->
    exists eps, has_advanced 0 (enter P axis (first_tangents P A) cell) eps.
  Proof.
    intros I. assert (Zero : in_cube (fun _ => 0)) by (intros k; rewrite Rabs_R0; lra).
    set (centre i := down (bottom cell i + top cell i) 1).
    destruct (with_symbols_holds (width P 0) axis (fun i => top cell i - centre i)%Z (exactly centre) _
                (fun i => IZR (centre i)) (fun i => sz s 0 i * u) Zero) as (eps & Cube & _ & H);
                  [now apply exactly_holds| |].
    { intros j ?%I. pose proof (down_le (bottom cell j + top cell j) 1 ltac:(easy)) as D. change (two 1) with 2 in D.
      unfold centre. autorewrite with real in *. apply abs_le. lra. }
    exists eps. split; [easy|apply Nat.le_0_l| | |lia].
    - eexists. split; [|apply H]. intros i [-> _]%input_slope. rewrite (a_activated _ _ _ _ L). unfold activate.
      now rewrite inputs_plain, inputs_straight.
    - intros d _. split; [easy|]. exists eps. repeat split; [easy|]. intros j J. cbn [along].
      rewrite (proj2 (input_slope j J)), Rmult_1_l. apply (tangents_through 0); [lia|easy| |easy]. apply exactly_holds.
      intros l _. unfold set. cbn [along]. destruct (l =? d)%nat; rewrite ?one_real by easy; simpl; lra.
  Qed.

  Lemma values_through k F eps a : (k < depth P)%nat -> in_cube eps -> stands_for P role k a (fun i => sa s k i * u) ->
    form_holds (width P k) F eps a ->
    form_holds (width P (S k)) (through b (width P k) (width P (S k)) (A (S k)) (mbias (A (S k))) F) eps
      (new_z P role s (S k)).
  Proof.
    intros K Cube Stands H. destruct (rewritten_matches P role WF Valid (S k) K) as [M Bias].
    apply (through_holds _ _ Bits Cube _ _ _ _ _ _ _ _ M H). intros i I. eapply Rle_trans; [right|now apply Bias].
    do 2 f_equal.
    cbn [fan_in]. rewrite (rewriting_keeps P role WF Valid k i _ _ (conj K I) Stands).
    assert (Z : forall l, (l < width P (S k))%nat -> sz s (S k) l * u
      = wdot (weight P (S k) l) (fun j => sa s k j * u) + real_value (bias P (S k) l) * u).
    { intros l Hl. rewrite (z_affine _ _ _ _ L) by (easy || now apply (ranged_biases P WF (S k) l), Ranged).
      rewrite (wdot_ext _ (fun j => _ * u) (fun j => u * sa s k j)), wdot_scale by (intros; lra). lra. }
    unfold new_z, new_biases, mix. destruct (role (S k) i) as [[second j]|] eqn:R;
      [destruct (pair_spec P role Valid _ i _ _ (conj K I) R), second|]; rewrite !Z by easy; lra.
  Qed.

  Lemma next_advanced own k F eps : (k < depth P)%nat -> has_advanced k F eps ->
    exists eps', has_advanced (S k) (next_advance P X role A own k F) eps'.
  Proof.
    intros K [Cube Shared (a & Stands & Values) Tangents Layers].
    apply (values_through _ _ _ _ K Cube Stands) in Values.
    apply (restrained_holds P G X role s L Valid Ranged _ _ _ K) in Values as [Count Values]. unfold next_advance, memo.
    set (z := restrained _ _ _ _ _) in *. change (symbols (through _ _ _ _ _ _)) with (symbols (value_form F)) in Count.
    rewrite <- Count in Shared. clear a Stands Count.
    destruct (layer_lines_fit P G X role s WF L Valid Ranged _ _ _ K Cube Values) as (a & Stands & Lines).
    set (lines := layer_lines _ _ _ _ z) in *. set (slopes := slopes_on _ _ _ _ z).
    assert (Slopes : slopes_hold b (width P (S k)) slopes eps (new_slope role s (S k)))
      by (eapply slopes_on_hold; eauto; now intros j []%Lines).
    destruct (with_symbols_holds _ (own (S k)) (fun i => fit_error (fst (lines i))) _ _ _ a Cube
                (on_line_holds _ _ Bits Cube _ (fun i => fst (lines i)) _ _ Values)) as (eps' & Cube' & Agree & New);
      [now intros j []%Lines|]. change (agree (symbols z) eps eps') in Agree.
    exists eps'. split; cbn [value_form tangent_form shared done]; [easy|apply Nat.le_add_r|eauto| |].
    - intros d (Own & eta & Eta & Same & T)%Tangents. apply (tangents_through (S k) _ _ _ K Eta) in T.
      apply (padded_holds _ _ _ _ _ _ _ Shared) with (2 := Same) in T; [|easy]. cbn [fan_in] in T.
      set (w := padded _ _ _) in *.
      set (theta := join _ _ _) in T.
      assert (Theta : in_cube theta) by (apply join_in_cube; [easy|intros q; apply Eta]).
      assert (More : (symbols z <= symbols w)%nat) by apply Nat.le_add_r.
      split; [cbn [with_symbols symbols affine_product shortened]; lia|].
      destruct (product_holds _ _ Bits slopes w theta _ _ Theta More
                  (slopes_agree _ _ _ _ _ _ _ Slopes (join_agrees _ _ _) (le_n _)) T) as (part & Part & Missed).
      destruct (with_symbols_holds _ (own (S k)) (missed b (width P (S k)) slopes w) _ _ _
                  (fun j => along d (S (S k)) j * u) Theta Part) as (eta' & ? & Agree' & ?).
      { intros j J. eapply Rle_trans; [right|now apply Missed]. do 2 f_equal. unfold arriving. cbn [along]. lra. }
      exists eta'. repeat split; auto. intros l Hl.
      rewrite Agree', Agree by (easy || exact (Nat.lt_le_trans _ _ _ Hl More)).
      now apply join_left.
    - intros l Hl. unfold set. destruct (Nat.eqb_spec l (S k)) as [->|].
      + split; [easy|]. split; [now apply (slopes_agree _ _ _ _ _ _ _ Slopes Agree)|].
        intros d j (_ & eta & Eta & _ & T)%Tangents.
        exact (form_reach_bounds _ _ _ _ j Eta (tangents_through (S k) _ _ _ K Eta T)).
      + destruct (Layers l) as (Fewer & Old & ?); [lia|]. split; [lia|]. split; [|easy].
        apply (slopes_agree _ _ _ _ _ _ _ Old Agree). lia.
  Qed.

  Theorem advanced axis own cell k : (k <= depth P)%nat -> inside (width P 0) cell (fun i => sz s 0 i * u) ->
    exists eps, has_advanced k (advance_to P X role A own (enter P axis (first_tangents P A) cell) k) eps.
  Proof.
    intros K I. induction k as [|k IH]; [now apply entered|]. destruct IH; [lia|]. eapply next_advanced; eauto.
  Qed.
End Sound.
