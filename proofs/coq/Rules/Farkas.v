(** Phase cases that are empty, or feasible only at some kinks: the counterpart of farkas.py. *)

From Lip Require Export Base.Rationals Rules.Balls Rules.Points.

(** * Intervals *)

Definition either (f : Q -> Q -> Q) (p q : option Q) : option Q :=
  match p, q with Some a, Some b => Some (f a b) | None, _ => q | _, None => p end.
Definition meet (a b : interval) : interval := (either qmax (fst a) (fst b), either qmin (snd a) (snd b)).

Definition has_zero (ends : interval) : bool :=
  match fst ends with Some l => Qle_bool l 0 | None => true end && match snd ends with Some h => Qle_bool 0 h | None =>
    true end.

(** The function that is 0 at 0, with slopes l and r to its left and right; and its maximum on an interval. *)
Definition kinked (l r z : Q) : Q := (z * if Qle_bool z 0 then l else r)%Q.

Definition peak (l r : Q) (ends : interval) : result Q :=
  require (if fst ends then true else Qle_bool 0 l) && (if snd ends then true else Qle_bool r 0)
  else "the multipliers' sum is unbounded";
  match either qmax (either qmax (option_map (kinked l r) (fst ends)) (option_map (kinked l r) (snd ends)))
               (if has_zero ends then Some 0%Q else None) with
  | Some top => Ok top
  | None => Rejected "the multipliers' sum is unbounded"
  end.

Definition at_zero (side : option Q) : bool := match side with Some q => Qeq_bool q 0 | None => false end.

(** The maximum is attained at 0 alone. *)
Definition sharp (l r : Q) (ends : interval) : bool :=
  has_zero ends && (at_zero (fst ends) || negb (Qle_bool l 0)) && (at_zero (snd ends) || negb (Qle_bool 0 r)).

Lemma within_meet a b z : within a z -> within b z -> within (meet a b) z.
Proof.
  intros [A1 A2] [B1 B2]. split; simpl; [destruct (fst a), (fst b)|destruct (snd a), (snd b)]; simpl; auto;
    unfold qmax, qmin; now destruct (Qle_bool _ _).
Qed.

Lemma peak_bounds l r ends top z : peak l r ends = Ok top -> within ends z ->
  let value := z * if Rle_dec z 0 then Q2R l else Q2R r in
  value <= Q2R top /\ (sharp l r ends = true -> z <> 0 -> value < Q2R top).
Proof.
  intros H W value. step H as [B1 B2]%andb_true_iff.
  assert (K : forall q, Q2R (kinked l r q) = Q2R q * if Rle_dec (Q2R q) 0 then Q2R l else Q2R r).
  { intros q. unfold kinked. rewrite Q2R_mult.
    destruct (qle_spec q 0), (Rle_dec (Q2R q) 0); rewrite Q2R_zero in *; lra. }
  assert (Top : match fst ends with Some q => Q2R (kinked l r q) <= Q2R top | None => True end /\
                match snd ends with Some q => Q2R (kinked l r q) <= Q2R top | None => True end /\
                (has_zero ends = true -> 0 <= Q2R top)).
  { clear K. destruct (fst ends), (snd ends), (has_zero ends); simpl in H; try easy; injection H as <-;
      rewrite ?qmax_real, ?Q2R_zero; repeat split; try easy; cases; lra. }
  clear H. unfold value, sharp, has_zero, within, at_zero in *. clear value.
  destruct ends as [[lo|] [hi|]]; cbn [fst snd] in *; rewrite ?K in Top; clear K; destruct Top as (T1 & T2 & T3), W.
  all: try destruct (qle_spec lo 0); try destruct (qle_spec 0 hi); rewrite ?Q2R_zero in *; try specialize (T3 eq_refl).
  all: split; [|cbn [andb orb]; try easy; intros [S1 S2]%andb_true_iff ?].
  all: repeat match goal with
       | H : context [Qle_bool ?a ?b] |- _ => destruct (qle_spec a b); try discriminate H
       | H : context [Qeq_bool ?a ?b] |- _ => destruct (qeq_spec a b); try discriminate H
       end; rewrite ?Q2R_zero in *.
  all: repeat match goal with H : context [Rle_dec ?a ?b] |- _ => destruct (Rle_dec a b); try lra end.
  all: destruct (Rle_dec z 0);
    [assert (z < 0 \/ z = 0) as [| ->] by lra; destruct (Rle_dec 0 (Q2R l))|destruct (Rle_dec 0 (Q2R r))]; nra.
Qed.

(** * The sweep from the outputs to the inputs *)

Definition qsum (qs : list Q) : Q := fold_right (fun q s => if (Qnum q =? 0)%Z then s else Qred (q + s)) 0%Q qs.

Section Sweep.
  Variables (P : problem) (X : region) (given : nat -> nat -> option Q).

  Definition known (k i : nat) : interval :=
    let r := X k i in
    meet (match k with O => box P i | _ => (None, None) end)
      (meet (if ranged P k i then (Some (fixed_point (low r) (bits P)), Some (fixed_point (high r) (bits P)))
        else (None, None))
            (if relu P k i && (0 <? least r)%Z then Some 0%Q else None,
             if relu P k i && (most r =? 0)%Z then Some 0%Q else None)).

  Definition multiplier (k i : nat) (on_a : Q) : Q :=
    if relu P k i then ((if (least (X k i) =? 0)%Z then 0 else on_a) + match given k i with Some q => q | None =>
      0 end)%Q
    else match k with O => 0%Q | _ => on_a end.

  Definition idle (k i : nat) (on_a : Q) : bool := Qeq_bool on_a 0 && if given k i then false else true.

  (** The most by which on_a a exceeds on_z (z - bias). *)
  Definition term (k i : nat) (on_a : Q) : result Q :=
    let on_z := multiplier k i on_a in
    if idle k i on_a then Ok 0%Q
    else if smooth P k i then Rejected "a smooth unit lies before a multiplier" else
    require Qeq_bool on_z 0 || is_exact (bias P k i) && all_exact (weight P k i) else "this step needs exact weights";
    let offset := (on_z * rational (bias P k i))%Q in
    if relu P k i then do top <- peak (- on_z) (on_a - on_z) (known k i); Ok (top + offset)%Q
    else match k with O => peak on_a on_a (known k i) | _ => Ok offset end.

  Definition pins (k i : nat) (on_a : Q) : bool :=
    let on_z := multiplier k i on_a in
    (i <? width P k)%nat && relu P k i && negb (idle k i on_a) && sharp (- on_z) (on_a - on_z) (known k i).

  (** The ball may lower the inputs' term. Each coefficient is rounded down, which costs |x| last places. *)
  Definition on_inputs (on_a : nat -> Q) (on_box : Q) : Q :=
    if cut_by P then
      let '(n, lo, hi) := (width P 0, fun i => low (X O i), fun i => high (X O i)) in
      let bound := support (bits P) n (cut_by P) lo hi (memo n (fun i => qdown (on_a i) (bits P))) in
      qmin on_box (fixed_point (bound + extent_of n lo hi) (bits P + bits P))
    else on_box.

  (** An upper bound on on_a·a for layer k, and the units that are at their kink wherever it is attained. *)
  Fixpoint sweep (k : nat) (on_a : nat -> Q) : result (Q * (nat -> nat -> bool)) :=
    do terms <- each (fun i => term k i (on_a i)) (seq 0 (width P k));
    match k with
    | O => Ok (on_inputs on_a (qsum terms), fun _ _ => false)
    | S k' =>
        let on_z := memo (width P k) (fun i => multiplier k i (on_a i)) in
        do (rest, pinned) <- sweep k' (exact_combination (width P k') (width P k) on_z (fun i =>
          rational_row (weight P k i)));
        Ok (qsum (rest :: terms), set pinned k (fun i => pins k i (on_a i)))
    end.

  Variable z : nat -> vector.
  Hypotheses (WF : well_formed P) (Point : point P z) (Inside : contains P X z) (Biases : has_biases P = true).

  Lemma known_holds k i : is_unit P k i -> within (known k i) (z k i).
  Proof.
    intros U. destruct (Inside k i U) as [Ph Range]. pose proof (bits_nonneg P WF) as Bits.
    pose proof (two_pos _ Bits). repeat apply within_meet.
    - destruct k; [apply Point, U|easy].
    - unfold range_fits in Range. destruct (ranged P k i); [specialize (Range eq_refl)|easy].
      split; simpl; rewrite fixed_point_real by easy; apply Rmult_le_reg_r with (two (bits P)); auto; field_simplify;
        lra.
    - destruct (relu P k i) eqn:R; [|easy]. unfold phase_fits in Ph. rewrite relu_plain in Ph by easy.
      destruct Ph as (Sh & On & Off). split; simpl.
      + destruct (Z.ltb_spec 0 (least (X k i))); auto. rewrite Q2R_zero. apply On; [easy|].
        unfold slopes_shaped in Sh. lia.
      + destruct (Z.eqb_spec (most (X k i)) 0); [rewrite Q2R_zero|]; auto.
  Qed.

  Lemma idle_zero k i on_a : idle k i on_a = true -> Q2R on_a = 0 /\ Q2R (multiplier k i on_a) = 0.
  Proof.
    unfold idle, multiplier. destruct (qeq_spec on_a 0) as [E|], (given k i); try easy.
    destruct (relu P k i), (least (X k i) =? 0)%Z, k; autorewrite with real in *; lra.
  Qed.

  Lemma term_exact k i on_a top v : term k i on_a = Ok top ->
    Q2R (multiplier k i on_a) * dot (rational_row (weight P k i)) v = Q2R (multiplier k i on_a) * wdot (weight P k i) v.
  Proof.
    unfold term. destruct (idle k i on_a) eqn:I; [apply idle_zero in I as [_ ->]; lra|].
    destruct (smooth P k i); [easy|].
    intros H. step H as [->%Qeq_bool_iff%Qeq_eqR|[_ E]%andb_true_iff]%orb_true_iff; [rewrite Q2R_zero; lra|].
    now rewrite rational_row_real.
  Qed.

  Lemma term_bounds k i on_a top : is_unit P k i -> term k i on_a = Ok top ->
    let value := Q2R on_a * activate P k i (z k i) - Q2R (multiplier k i on_a) * (z k i - real_value (bias P k i)) in
    value <= Q2R top /\ (pins k i on_a = true -> z k i <> 0 -> value < Q2R top).
  Proof.
    intros U H. pose proof (known_holds k i U) as W. unfold term, pins, activate in *. cbv zeta in *.
    destruct (idle k i on_a) eqn:I.
    { injection H as <-. rewrite andb_false_r. split; [|easy]. apply idle_zero in I as [-> ->].
      rewrite Q2R_zero. lra. }
    destruct (smooth P k i); [easy|]. step H as Exactly.
    assert (Bias : Q2R (multiplier k i on_a) * (Q2R (rational (bias P k i)) - real_value (bias P k i)) = 0).
    { apply orb_true_iff in Exactly as [->%Qeq_bool_iff%Qeq_eqR|[->%rational_real _]%andb_true_iff];
        rewrite ?Q2R_zero; lra. }
    clear Exactly.
    destruct (relu P k i) eqn:R.
    - step H as t E. injection H as <-. destruct (peak_bounds _ _ _ _ _ E W) as [B S]. autorewrite with real in *.
      split; [|intros [_ Sharp]%andb_true_iff N; specialize (S Sharp N)]; unfold Rmax; destruct (Rle_dec (z k i) 0);
        lra.
    - rewrite andb_false_r. split; [|easy]. unfold multiplier in *. rewrite R in *. destruct k.
      + destruct (peak_bounds _ _ _ _ _ H W) as [B _]. rewrite Q2R_zero. destruct (Rle_dec _ _); lra.
      + injection H as <-. rewrite Q2R_mult. lra.
  Qed.

  Lemma qsum_cons q qs : Q2R (qsum (q :: qs)) = Q2R q + Q2R (qsum qs).
  Proof.
    cbn [qsum fold_right]. destruct (Z.eqb_spec (Qnum q) 0) as [E|]; [|now autorewrite with real].
    unfold Q2R at 2. rewrite E. fold (qsum qs). lra.
  Qed.

  Lemma terms_bound (f : nat -> result Q) (value : vector) (strict : nat -> Prop) n terms :
    each f (seq 0 n) = Ok terms ->
    (forall i top, (i < n)%nat -> f i = Ok top -> value i <= Q2R top /\ (strict i -> value i < Q2R top)) ->
    sum n value <= Q2R (qsum terms) /\ forall i, (i < n)%nat -> strict i -> sum n value < Q2R (qsum terms).
  Proof.
    intros E%each_ok. revert terms E. induction n; intros terms E H.
    { inversion E. simpl. rewrite Q2R_zero. split; [lra|lia]. }
    rewrite seq_S in E. apply Forall2_app_inv_l in E as (front & last & E & L & ->).
    inversion L as [|? top ? ? F L']; inversion L'; subst.
    assert (Q2R (qsum (front ++ [top])) = Q2R (qsum front) + Q2R top) as ->.
    { clear. induction front; cbn [app]; rewrite !qsum_cons; lra. }
    destruct (IHn _ E) as [B S]; [auto|]. destruct (H n top) as [Bn Sn]; auto. simpl. split; [lra|].
    intros i ? St. destruct (Nat.eq_dec i n) as [->|]; [specialize (Sn St)|specialize (S i ltac:(lia) St)]; lra.
  Qed.

  Lemma on_inputs_bounds on_a top : let value := sum (width P 0) (fun i => Q2R (on_a i) * activate P 0 i (z O i)) in
    value <= Q2R top -> value <= Q2R (on_inputs on_a top).
  Proof.
    unfold on_inputs, qmin, memo. cbv zeta. destruct (cut_by P) as [B|] eqn:E; [|easy]. destruct Qle_bool; [easy|].
    intros _.
    destruct (point_in_ball P z Point B E) as [Ranged About]. pose proof (bits_nonneg P WF) as Bits.
    assert (Within : forall i, (i < width P 0)%nat -> IZR (low (X O i)) <= z O i * two (bits P) <= IZR (high (X O i)))
      by (intros; apply Inside; auto; split; [lia|easy]).
    pose proof (two_pos _ Bits) as U. rewrite fixed_point_real, two_plus, plus_IZR by lia.
    apply Rmult_le_reg_r with (two (bits P) * two (bits P)); [nra|]. unfold Rdiv.
    rewrite (Rmult_assoc (_ + _)), Rinv_l, Rmult_1_r by nra.
    eapply Rle_trans; [|apply Rplus_le_compat;
      [apply (support_bounds _ _ (width P 1) (maps P 1) _ _ _ Within); now intros ? [= <-]|
                                                apply (extent_of_bounds _ _ _ _ _ Bits Within)]].
    one_sum. apply sum_le. intros i _. unfold activate. rewrite inputs_plain, inputs_straight by easy.
    pose proof (qdown_spec (on_a i) _ Bits). pose proof (b2z_range (qloses (on_a i) (bits P))).
    pose proof (mul_le_abs (z O i) (Q2R (on_a i) * two (bits P) - IZR (qdown (on_a i) (bits P))) 1 ltac:(apply abs_le;
      lra)). nra.
  Qed.

  Lemma sweep_bounds : forall k on_a top pinned, (k <= depth P)%nat -> sweep k on_a = Ok (top, pinned) ->
    let value := sum (width P k) (fun i => Q2R (on_a i) * activate P k i (z k i)) in
    value <= Q2R top /\ forall l i, pinned l i = true -> relu P l i = true /\ (z l i <> 0 -> value < Q2R top).
  Proof.
    induction k; intros on_a top pinned Hk H; cbn [sweep] in H; step H as terms E.
    - injection H as <- <-. split; [|easy]. apply on_inputs_bounds.
      eapply (terms_bound _ _ (fun _ => False) _ _ E). intros i t Hi T.
      apply term_bounds in T as [T _]; [|easy]. unfold multiplier in T. rewrite inputs_straight, Q2R_zero in T by easy.
      split; [lra|easy].
    - step H as [rest below] Sw. assert (T : top = qsum (rest :: terms)) by congruence. injection H as _ <-.
      apply IHk in Sw as [B St]; [|lia]. unfold memo in *.
      rewrite exact_combination_real in B, St by (intros; unfold rational_row; rewrite ascending_map;
                                                   now apply (rows_ascend P WF (S k))).
      destruct (terms_bound _ (fun i => Q2R (on_a i) * activate P (S k) i (z (S k) i)
                                 - Q2R (multiplier (S k) i (on_a i))
                                   * dot (rational_row (weight P (S k) i)) (fun j => activate P k j (z k j)))
                  (fun i => pins (S k) i (on_a i) = true /\ z (S k) i <> 0) _ _ E) as [B' St'].
      { intros i t Hi Ti. rewrite (term_exact _ _ _ _ _ Ti). apply term_bounds in Ti; [|easy]. cbv zeta in Ti.
        replace (wdot _ _) with (z (S k) i - real_value (bias P (S k) i))
          by (rewrite (point_affine P z Point) by easy; lra).
        tauto. }
      rewrite sum_minus in B', St'. rewrite T, qsum_cons. split; [lra|]. intros l i. unfold set.
      destruct (Nat.eqb_spec l (S k)) as [->|]; intros Pin.
      + pose proof Pin as Parts. unfold pins in Parts. rewrite !andb_true_iff, Nat.ltb_lt in Parts.
        split; [easy|]. intros N. specialize (St' i ltac:(easy) (conj Pin N)). lra.
      + destruct (St l i Pin) as [? Lt]. split; [easy|]. intros ?%Lt. lra.
  Qed.
End Sweep.

Definition read_unit (P : problem) (r : result nat) : result (nat * nat) :=
  do j <- r; match locate P j with Some place => Ok place | None => Rejected "there is no such unit" end.

Lemma read_unit_ok P r k i : read_unit P r = Ok (k, i) -> is_unit P k i.
Proof.
  intros H. step H as j _. destruct (locate P j) eqn:E; [|easy]. injection H as ->. now apply locate_unit in E.
Qed.

Definition excess (P : problem) (X : region) (multipliers : json) : result (Q * (nat -> nat -> bool)) :=
  require has_biases P else "the biases are unknown, so no phase case can be ruled out";
  do pairs <- mapping multipliers;
  do given <- each (fun p => do (k, i) <- read_unit P (index (size P) (fst p));
                             require relu P k i else "only a ReLU takes a multiplier";
                             do q <- number (snd p); Ok (k, i, q)) pairs;
  let find_at k i := option_map snd (find (fun g => (fst (fst g) =? k)%nat && (snd (fst g) =? i)%nat) given) in
  sweep P X (memo (S (depth P)) (fun k => memo (width P k) (find_at k))) (depth P) (fun _ => 0%Q).

Theorem excess_sound P X multipliers top pinned z : well_formed P -> point P z -> contains P X z ->
  excess P X multipliers = Ok (top, pinned) ->
  0 <= Q2R top /\ forall k i, Q2R top <= 0 -> pinned k i = true -> relu P k i = true /\ z k i = 0.
Proof.
  intros WF Point C H. step H as B. step H as pairs _. step H as given _.
  apply (sweep_bounds _ _ _ z) in H; auto. cbv zeta in H. rewrite sum_zero in H by (intros; rewrite Q2R_zero; lra).
  destruct H as [? S]. split; [easy|]. intros k i ? [? Lt]%S. split; [easy|].
  destruct (Req_dec (z k i) 0) as [|?%Lt]; lra.
Qed.
