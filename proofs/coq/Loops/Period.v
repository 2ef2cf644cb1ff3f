(** One period of a closed loop, on twins: the observations, the network, the rounding errors and the plant's law.

    The counterpart of [Arithmetic.evaluate] in loops/arithmetic.py, and of [Tubes._controls]. *)

From Lip Require Curves.Elementary Claims.Rounding.
From Lip Require Export Loops.Twins.

Definition one_entry (F : twin) (j : nat) : twin := fun r => entry_of (F r) j.
Definition all_entries (n : nat) (F : twin) : list twin := map (one_entry F) (seq 0 n).

Definition is_function (o : operation) : bool := match o with Apply _ _ => true | _ => false end.

(** Whether all that the form holds lies in the box, in its first n entries. *)
Definition in_limits (b : Z) (n : nat) (box : list interval) (F : form) : bool :=
  let ends := of_list (None, None) box in
  (length box <=? n)%nat && every n (fun j =>
    let (c, far) := (origin F j, form_reach F j) in
    match fst (ends j) with Some low => qup low b <=? c - far | None => true end%Z &&
    match snd (ends j) with Some high => c + far <=? qdown high b | None => true end%Z).

Lemma in_limits_sound b n box F eps x : (0 <= b)%Z -> in_limits b n box F = true -> in_cube eps ->
  form_holds n F eps (fun j => x j * two b) -> in_box box x.
Proof.
  intros B [Short%Nat.leb_le All]%andb_prop C H j.
  destruct (Nat.lt_ge_cases j n) as [J|]; [|now rewrite nth_overflow by lia].
  rewrite every_true in All. pose proof (form_reach_bounds _ _ _ _ j C H J) as Near%abs_le. pose proof (two_pos b B).
  apply All, andb_prop in J as [Low High]. unfold of_list, interval in *. split.
  - destruct (fst _) as [q|]; [|easy]. apply Z.leb_le, IZR_le in Low. pose proof (qup_ge q b B).
    rewrite minus_IZR in Low. nra.
  - destruct (snd _) as [q|]; [|easy]. apply Z.leb_le, IZR_le in High. pose proof (qdown_spec q b B).
    rewrite plus_IZR in High. nra.
Qed.

Definition lower_ends (b : Z) (box : finite_box) : nat -> Z := of_list 0%Z (map (fun e => qdown (fst e) b) box).
Definition upper_ends (b : Z) (box : finite_box) : nat -> Z := of_list 0%Z (map (fun e => qup (snd e) b) box).

Lemma ends_around b box x j : (0 <= b)%Z -> in_finite box x -> (j < length box)%nat ->
  IZR (lower_ends b box j) <= x j * two b <= IZR (upper_ends b box j).
Proof.
  intros B H. specialize (H j). unfold lower_ends, upper_ends, of_list. revert H. generalize (x j). intros v. revert j.
  induction box as [|[l h] box IH]; intros [|j] H J; simpl in J; try lia; [|apply IH; easy || lia].
  destruct H as [Low High].
  cbn [map nth fst snd] in *. pose proof (qdown_spec l b B). pose proof (qup_ge h b B). pose proof (two_pos b B). nra.
Qed.

(** A layer of the network, rounded. *)
Record stage := { fed : nat; original : layer; rounded_layer : affine; curved : bool }.

Fixpoint stages_of (net : network) (b : Z) (k n : nat) (rest : list layer) : result (list stage) :=
  match rest with
  | [] => Ok []
  | L :: rest =>
      require every (neurons L) (fun i => ascending 0 n (incoming L i)) else "a layer's rows are malformed";
      do later <- stages_of net b (S k) (neurons L) rest;
      let M := Rounding.round_guarded (guard_bits net k (fun _ _ => 0%Z)) b (neurons L) (incoming L) (offset L) in
      Ok (Build_stage n L M (some (neurons L) (fun i => match applies L i
        with Identity => false | _ => true end)) :: later)
  end.

Definition outputs_of (n : nat) (rest : list layer) : nat := fold_left (fun _ L => neurons L) rest n.

Section Period.
  Variables (A : answers) (b : Z) (rows : nat).

  (** * Formulas. [total] is the number of symbols at the end, and m that so far. *)

  Definition operate (total m : nat) (values : list twin) (o : operation) : result (nat * twin) :=
    let value i := nth i values (fun _ => nothing) in
    match o with
    | Number q => Ok (m, shared rows 1 (fun _ => qdown q b) (fun _ => qup q b))
    | NumberPi =>
        match Spans.coarser 64 (Elementary.s_pi (b + 64)) with
        | Spans.Between lower upper => Ok (m, shared rows 1 (fun _ => lower) (fun _ => upper))
        | _ => Rejected "pi could not be enclosed"
        end
    | Plus i j => Ok (m, twins rows (fun r => summed m (value i r) (value j r)))
    | Times i j => Ok (m, multiplied b rows m (total - m) (value i) (value j))
    | Apply f i => do F <- bent A b rows 1 (total - m) (fun _ => f) (twins rows (fun r => resized 1 m (value i r)));
                   Ok ((m + 1)%nat, fresh rows m 1 F)
    end.

  Fixpoint operate_all (total m : nat) (values : list twin) (program : list operation) : result (nat * list twin) :=
    match program with
    | [] => Ok (m, values)
    | o :: rest => do (m, F) <- operate total m values o; operate_all total m (values ++ [F]) rest
    end.

  (** The parameters stand between the variables [first] and [last]. Each gets a new symbol, as each function does. *)
  Definition evaluated (F : formulas) (box : finite_box) (m : nat) (first last : list twin) : result (nat * twin) :=
    let p := length box in
    let chosen := fresh rows m p (shared rows p (lower_ends b box) (upper_ends b box)) in
    let total := (m + p + length (filter is_function (operations F)))%nat in
    do (m, values) <- operate_all total (m + p) (first ++ all_entries p chosen ++ last) (operations F);
    Ok (m, twins rows (fun r =>
      side_by_side (length (results F)) m (fun i => nth (nth i (results F) O) values (fun _ => nothing) r))).

  (** * The network *)

  Fixpoint through_stages (m : nat) (F : twin) (stages : list stage) : result twin :=
    match stages with
    | [] => Ok F
    | s :: rest =>
        let n := neurons (original s) in
        let Z := mapped b rows (fed s) n (rounded_layer s) F in
        if curved s then do G <- bent A b rows n 0 (applies (original s)) Z;
          through_stages (m + n) (fresh rows m n G) rest
        else through_stages m Z rest
    end.

  Variables (c : loop_claim) (stages : list stage).
  Local Notation P := (loop_plant c).
  Local Notation sensed := (length (results (observations P))).

  (** The least bound on e among the assumptions that apply. *)
  Definition slip_bounds (O : form) : result (nat -> Z) :=
    match filter (fun a => in_limits b sensed (fst a) O) (rounding c) with
    | [] => Rejected "no bound on rounding errors holds for a tube's observations"
    | a :: others =>
        let bound a i := qup (nth i (snd a) 0%Q) b in
        Ok (fun i => fold_right (fun a => Z.min (bound a i)) (bound a i) others)
    end.

  (** From states with m symbols to those of the next period. *)
  Definition period (m : nat) (X : twin) : result twin :=
    let (n, k) := (states P, controls P) in
    do (m', Y) <- evaluated (observations P) (parameters P) m (all_entries n X) [];
    do errors <- slip_bounds (Y O);
    do U <- through_stages (m' + sensed) (fresh rows m' sensed Y) stages;
    let U := fresh rows m k (twins rows
      (fun r => moved k (fun _ => 0%Z) (if is_value r then errors else fun _ => 0%Z) (U r))) in
    do (_, next) <- evaluated (law P) (parameters P) (m + k) (all_entries n X) (all_entries k U);
    Ok next.

  (** * Soundness *)

  Variable factor : R.
  Hypotheses (Bits : (16 <= b)%Z) (True : true_answers A).
  Local Notation tracks := (tracks b factor).

  Inductive all_tracked (m : nat) (E : view -> vector) : list twin -> list R -> list R -> Prop :=
  | none_tracked : all_tracked m E [] [] []
  | one_tracked F x y Fs xs ys : tracks m 1 F E (fun _ => x) (fun _ => y) -> all_tracked m E Fs xs ys ->
      all_tracked m E (F :: Fs) (x :: xs) (y :: ys).

  Lemma tracked_app m E Fs xs ys Gs us vs : all_tracked m E Fs xs ys -> all_tracked m E Gs us vs ->
    all_tracked m E (Fs ++ Gs) (xs ++ us) (ys ++ vs).
  Proof using. induction 1; simpl; auto using all_tracked. Qed.

  Lemma tracked_later m m' E E' Fs xs ys : all_tracked m E Fs xs ys -> extends m E E' -> (m <= m')%nat ->
    all_tracked m' E' Fs xs ys.
  Proof using. induction 1; constructor; eauto using tracks_later. Qed.

  Lemma tracked_nth m E Fs xs ys i : (forall v, in_cube (E v)) -> all_tracked m E Fs xs ys ->
    tracks m 1 (nth i Fs (fun _ => nothing)) E (fun _ => nth i xs 0) (fun _ => nth i ys 0).
  Proof using.
    intros C H. revert i. induction H; intros [|i]; simpl; auto; intros v;
      (split; [easy|split; [apply Nat.le_0_l|apply exactly_holds; intros; destruct v; unfold seen; lra]]).
  Qed.

  Lemma entries_tracked m n F E x y :
    tracks m n F E x y -> all_tracked m E (all_entries n F) (first_entries n x) (first_entries n y).
  Proof using.
    intros H. unfold all_entries, first_entries.
    assert (Below : Forall (fun j => j < n)%nat (seq 0 n)) by (apply Forall_forall; intros ? ?%in_seq; lia).
    induction Below as [|j l J]; constructor; [|easy]. intros v. destruct (H v) as (? & ? & Holds).
    do 2 (split; [easy|]). intros ? _. now apply Holds.
  Qed.

  Lemma operate_sound total m Fs o m' F E xs ys : operate total m Fs o = Ok (m', F) -> (forall v, in_cube (E v)) ->
    all_tracked m E Fs xs ys ->
    (forall f i, o = Apply (Smooth f) i -> defined_at f (nth i xs 0)) /\ (m <= m')%nat /\
    exists E', extends m E E' /\ tracks m' 1 F E' (fun _ => operated o xs) (fun _ => operated o ys).
  Proof using Bits True.
    intros H C All. assert (B : (0 <= b)%Z) by lia. pose proof (fun i => tracked_nth _ _ _ _ _ i C All) as Nth.
    assert (Same : extends m E E) by easy. unfold operate in H. destruct o as [q| |i j|i j|f i]; cbn [operated].
    2: pose proof (Spans.coarser_spans b B 64 _ _ ltac:(easy) (Elementary.pi_spans (b + 64) ltac:(lia))) as Pi;
       destruct Spans.coarser; [|easy].
    1-4: injection H as <- <-; do 2 (split; [easy|]); exists E; (split; [easy|]).
    - apply shared_tracks; [easy|]. intros _ _. pose proof (qdown_spec q b B). pose proof (qup_ge q b B). lra.
    - now apply shared_tracks.
    - intros v. do 2 (split; [easy|]). eapply holds_same; [apply summed_holds; [easy|apply (Nth i v)|apply (Nth j v)]|].
      intros. destruct v; unfold seen; lra.
    - now apply multiplied_tracks.
    - step H as G Bent. injection H as <- <-.
      destruct (bent_tracks _ _ _ _ Bits True _ _ _ _ _ _ _ _ _ Bent
        (resized_tracks _ _ _ _ m _ _ _ _ _ (Nth i))) as [Defined T].
      split; [intros g j [= -> <-]; now apply (Defined O); auto|]. split; [lia|]. now apply (fresh_tracks _ _ _ _ m).
  Qed.

  Lemma operate_all_sound total program : forall m Fs m' Gs E xs ys,
    operate_all total m Fs program = Ok (m', Gs) -> (forall v, in_cube (E v)) -> all_tracked m E Fs xs ys ->
    computable program xs /\ (m <= m')%nat /\
    exists E', extends m E E' /\ all_tracked m' E' Gs (all_values program xs) (all_values program ys).
  Proof using Bits True.
    induction program as [|o program IH]; intros m Fs m' Gs E xs ys H C All;
      [injection H as <- <-; now repeat (split; [easy|]); exists E|].
    step H as [k F] Step. destruct (operate_sound _ _ _ _ _ _ _ _ _ Step C All) as (? & More & E' & X & T).
    apply (IH _ _ _ _ E' (xs ++ [operated o xs]) (ys ++ [operated o ys])) in H as (? & ? & E'' & ? & ?); [|apply X|].
    - split; [easy|]. split; [lia|]. exists E''. eauto using extends_further.
    - apply tracked_app; [now apply (tracked_later m _ E)|repeat (easy || constructor)].
  Qed.

  Lemma evaluated_sound F box m Fs Gs m' R E xs ys us vs p :
    evaluated F box m Fs Gs = Ok (m', R) -> (forall v, in_cube (E v)) -> all_tracked m E Fs xs ys ->
      all_tracked m E Gs us vs ->
    in_finite box p -> let between xs us := xs ++ first_entries (length box) p ++ us in
    computable (operations F) (between xs us) /\ (m <= m')%nat /\
    exists E', extends m E E' /\ tracks m' (length (results F)) R E' (results_at F (between xs us))
      (results_at F (between ys vs)).
  Proof using Bits True.
    intros H C First Last Box between. step H as [k values] All. injection H as <- <-.
    destruct (fresh_tracks b rows factor m m (length box)
      (shared rows (length box) (lower_ends b box) (upper_ends b box)) E p p) as (E' & X & T).
    { apply shared_tracks; [easy|]. intros. apply ends_around; easy || lia. }
    apply (operate_all_sound _ _ _ _ _ _ E' (between xs us) (between ys vs)) in
    All as (? & ? & E'' & X' & All); [|apply X|].
    - split; [easy|]. split; [lia|]. exists E''. split; [apply (extends_further _ _ _ _ _ X X'); lia|].
      intros v. split; [apply X'|]. split; [easy|]. apply side_by_side_holds; [apply X'|]. intros i _.
      apply (tracked_nth _ _ _ _ _ (nth i (results F) O) (fun v => proj1 (X' v)) All v).
    - repeat apply tracked_app; try (apply (tracked_later m _ E); easy || lia). now apply entries_tracked.
  Qed.

  Variable net : network.
  Local Notation run := (run net (stored_biases net)).

  Lemma through_stages_sound x y rest : forall k n ss m F G E,
    skipn k (layers net) = rest -> stages_of net b k n rest = Ok ss -> through_stages m F ss = Ok G ->
    tracks m n F E (run x k) (run y k) ->
    (forall l i f, let L := layer_at net l in (k <= l)%nat -> (i < neurons L)%nat -> applies L i = Smooth f ->
                   defined_at f (wdot (incoming L i) (run x l) + stored_biases net l i)) /\
    exists m' E', extends m E E'
      /\ tracks m' (outputs_of n rest) G E' (run x (k + length rest)) (run y (k + length rest)).
  Proof using Bits True.
    assert (Layer : forall k l, layer_at net (k + l)
      = nth l (skipn k (layers net)) (layer_at net (length (layers net)))).
    { intros k l. unfold layer_at. rewrite (nth_overflow _ _ (le_n _)). generalize (layers net).
      induction k; intros [|? ?]; simpl; auto. now destruct l. }
    induction rest as [|L rest IH]; intros k n ss m F G E Rest Stages H T.
    - injection Stages as <-. injection H as <-. split; [|rewrite Nat.add_0_r; eauto using extends_itself].
      intros l i f L (d & -> & _)%Nat.le_exists_sub. unfold L. rewrite Nat.add_comm, Layer, Rest. unfold layer_at.
      destruct d; cbn [nth]; now rewrite nth_overflow.
    - step Stages as Rows. rewrite every_true in Rows. step Stages as later Later. injection Stages as <-.
      assert (Own : layer_at net k = L) by now rewrite <- (Nat.add_0_r k), Layer, Rest.
      assert (Next : skipn (S k) (layers net) = rest).
      { clear - Rest. revert Rest. generalize (layers net).
        induction k; intros [|? l] ?; try easy; [now injection Rest|now apply IHk]. }
      cbn [through_stages original fed rounded_layer curved] in H. set (M := Rounding.round_guarded _ _ _ _ _) in H.
      apply (mapped_tracks b rows factor Bits _ _ (neurons L) M (incoming L) (offset L)) in T;
        [|intros i I; split; [auto|apply Rounding.round_layer_rounds; lia]].
      assert (Run : forall x i, (i < neurons L)%nat ->
        run x (S k) i = activated (applies L i) (wdot (incoming L i) (run x k) + real_value (offset L i))).
      { intros ? i I%Nat.ltb_lt. cbn [Statement.run]. unfold stored_biases at 2. now rewrite Own, I. }
      assert (Step : (forall i, (i < neurons L)%nat ->
        defined_for (applies L i) (wdot (incoming L i) (run x k) + real_value (offset L i))) /\
                     exists m' F' E', (m <= m')%nat /\ extends m E E' /\ through_stages m' F' later = Ok G /\
                                      tracks m' (neurons L) F' E' (run x (S k)) (run y (S k))).
      { destruct some eqn:Curved.
        - step H as Z Bent. destruct
            (bent_tracks _ _ _ _ Bits True _ _ _ _ _ _ _ _ _ Bent T) as [? (E' & ? & T')%(fresh_tracks _ rows _ m)].
          split; [easy|]. eexists _, _, E'. repeat (split; [eassumption || apply (Nat.le_add_r m (neurons L))|]).
          apply (tracks_same _ _ _ _ _ _ _ _ _ _ T'). intros. now rewrite !Run.
        - rewrite some_false in Curved. split; [intros i I%Curved f Kind; now rewrite Kind in I|].
          eexists m, _, E. split; [easy|]. split; [eauto using extends_itself|]. split; [eassumption|].
          apply (tracks_same _ _ _ _ _ _ _ _ _ _ T). intros i I. rewrite !Run by easy. apply Curved in I.
          now destruct applies. }
      destruct Step as (Defined & m' & F' & E' & More & X & H' & T').
      destruct (IH _ _ _ _ _ _ _ Next Later H' T') as (Others & m'' & E'' & X' & ?). split.
      + intros l i f L' K. unfold L'. destruct (Nat.eq_dec l k) as [->|]; [|apply Others; lia].
        unfold stored_biases at 2. rewrite Own. intros I. now apply Defined.
      + exists m'', E''. cbn [length]. rewrite Nat.add_succ_r. eauto using extends_further.
  Qed.

  Lemma slip_bounds_sound Y errors eps d x i : slip_bounds Y = Ok errors -> in_cube eps ->
    form_holds sensed Y eps (fun j => observed P d x j * two b) -> allowed c d x -> (i < controls P)%nat ->
    Rabs (slip d i * two b) <= IZR (errors i).
  Proof using Bits.
    unfold slip_bounds. intros H C Holds [_ Allowed] I. assert (B : (0 <= b)%Z) by lia. pose proof (two_pos b B).
    set (applying := filter _ _) in H.
    assert (All : forall a, In a applying -> Rabs (slip d i * two b) <= IZR (qup (nth i (snd a) 0%Q) b)).
    { intros [box bounds] [Listed Applies]%filter_In.
      apply (in_limits_sound _ _ _ _ _ _ B) with (2 := C) (3 := Holds) in Applies.
      specialize (Allowed _ _ i Listed Applies I). pose proof (qup_ge (nth i bounds 0%Q) b B). rewrite abs_le in *.
      cbn [snd]. nra. }
    destruct applying as [|a others]; [easy|]. injection H as <-.
    induction others; cbn [fold_right]; [apply All; now left|].
    rewrite min_IZR. apply Rmin_glb; [|apply IHothers; intros ? []]; apply All; simpl; auto.
  Qed.

  Hypothesis Stages : stages_of net b 0 sensed (layers net) = Ok stages.
  Hypothesis Controls : outputs_of sensed (layers net) = controls P.

  Definition after_period (d : influence) (x : vector) : vector := results_at (law P) (law_variables net P d x).

  Theorem period_sound m X Y E d x y : period m X = Ok Y -> tracks m (states P) X E x y -> allowed c d x ->
    allowed c d y ->
    period_defined net P d x /\ exists m' E',
      tracks m' (length (results (law P))) Y E' (after_period d x) (after_period d y).
  Proof using Bits True Stages Controls.
    intros H T AX AY. step H as [m1 Obs] Observe. step H as errors Slip. step H as U Control. step H as [m4 R] Law.
    injection H as <-.
    pose proof (entries_tracked _ _ _ _ _ _ T) as States. destruct (proj1 AX) as [Sensors Acting].
    destruct (evaluated_sound _ _ _ _ _ _ _ _ _ _ _ _ _ Observe
      (fun v => proj1 (T v)) States (none_tracked _ _) Sensors) as (D1 & M1 & E1 & X1 & T1).
    cbv zeta in D1, T1. rewrite !app_nil_r in *.
    change (tracks m1 sensed Obs E1 (observed P d x) (observed P d y)) in T1.
    destruct (fresh_tracks _ rows _ m1 _ _ _ _ _ _ T1) as (E2 & X2 & T2).
    destruct (through_stages_sound (observed P d x) (observed P d y) _ O _ _ _ _ _ _ eq_refl Stages Control T2) as
      (D2 & m3 & E3 & X3 & T3).
    cbn [skipn] in T3. rewrite Controls in T3. set (slipped := twins rows _) in Law.
    set (u x i := evaluate net (stored_biases net) (observed P d x) i + slip d i).
    destruct (fresh_tracks b rows factor m m3 (controls P) slipped E3 (u x) (u y)) as (E4 & X4 & T4).
    { intros v. destruct (T3 v) as (? & ? & Holds). do 2 (split; [easy|]). apply (moved_holds _ _ _ _ _ _ _ Holds).
      intros i I.
      destruct (T1 First) as (C & _ & OX). pose proof (slip_bounds_sound _ _ _ _ _ _ Slip C OX AX I) as Small.
      unfold u, evaluate. destruct v; cbn [row_of is_value Nat.eqb Nat.add]; unfold seen; rewrite abs_le in *; lra. }
    assert (Kept : extends m E E4).
    { apply (extends_further _ m _ E3); try easy. apply (extends_further _ m1 _ E1); try easy.
      apply (extends_further _ _ _ _ _ X2 X3). lia. }
    destruct (evaluated_sound _ _ _ _ _ _ _ _ _ _ _ _ _ Law (fun v => proj1 (Kept v))
                (tracked_later _ _ _ _ _ _ _ States Kept (Nat.le_add_r _ _)) (entries_tracked _ _ _ _ _ _ T4) Acting) as
                  (D3 & _ & E5 & _ & T5).
    split; [|eauto]. split; [easy|]. split; [|easy]. intros l i f. apply D2, Nat.le_0_l.
  Qed.
End Period.
