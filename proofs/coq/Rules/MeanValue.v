(** From a bound on the tangents at generic points to a bound between two points.

    Along a segment each unit has a derivative from the right, which is a tangent for some one-sided slopes. The
    points at which a ReLU leaves its kink can be ignored ([crossings_ignored]), and all others are generic. *)

From Lip Require Export Rules.Points Rules.Rates.

(** The point that lies the share r of the way from x to y. *)
Definition on_segment (x y : vector) (r : R) : vector := fun i => x i + r * minus y x i.

Lemma finite_choice {A} (a : A) (good : nat -> A -> Prop) n :
  (forall i, (i < n)%nat -> exists v, good i v) -> exists f, forall i, (i < n)%nat -> good i (f i).
Proof.
  induction n; intros H; [now exists (fun _ => a)|]. destruct IHn as [f F]; [auto|]. destruct (H n) as [v V]; [lia|].
  exists (set f n v). intros i ?. unfold set. destruct (Nat.eqb_spec i n) as [->|]; [easy|apply F; lia].
Qed.

Lemma one_sided_wdot (r : wrow) (f : R -> vector) w z side :
  (forall p, In p r -> one_sided (fun s => f s (fst p)) z side (w (fst p))) ->
  one_sided (fun s => wdot r (f s)) z side (wdot r w).
Proof.
  induction r as [|[j c] r IH]; intros H; [apply (one_sided_const 0)|].
  cbn [wdot]. apply (one_sided_add _ (fun s => f s j) (fun s => wdot r (f s))); [apply (H (j, c))|apply IH];
    auto with datatypes.
Qed.

Lemma one_sided_sum n y (f : R -> vector) w z side :
  (forall i, (i < n)%nat -> one_sided (fun s => f s i) z side (w i)) ->
  one_sided (fun s => sum n (fun i => y i * f s i)) z side (sum n (fun i => y i * w i)).
Proof.
  induction n; intros H; [apply (one_sided_const 0)|].
  eapply one_sided_ext; [apply (one_sided_add (y n)); [apply (H n)|apply IHn]|..]; auto; intros; simpl; lra.
Qed.

Lemma unit_sided P k i r z side : phase_fits P k i r z -> is_side side ->
  exists s, unit_slope P k i z s /\ one_sided (activate P k i) z side s.
Proof.
  unfold phase_fits, unit_slope, activate, is_slope. destruct (smooth P k i); [|intros _ Side; destruct (relu P k i)].
  - intros [(_ & [] & []) _] [-> | ->]; eauto.
  - destruct (Req_dec z 0) as [->|].
    + exists ((1 + side) / 2). split; [destruct Side; lra|]. intros eps ?. exists 1. split; [lra|]. intros h ?.
      apply abs_le. destruct Side as [-> | ->]; cases; nra.
    + exists (if Rle_dec 0 z then 1 else 0). split; [cases; lra|]. intros eps ?. exists (Rabs z).
      split; [cases; lra|]. intros h ?. apply abs_le. destruct Side as [-> | ->]; cases; nra.
  - exists 1. split; [easy|]. apply (one_sided_ext _ _ _ _ _ _ (one_sided_affine 0 1 z side)); intros; lra.
Qed.

Section Segment.
  Variables (P : problem) (b : nat -> vector) (x y : vector) (X : region).
  Hypothesis WF : well_formed P.

  Let z (r : R) : nat -> vector := values P b (on_segment x y r).

  Lemma values_sided r side : contains P X (z r) -> is_side side -> exists s,
    forall k i, is_unit P k i -> unit_slope P k i (z r k i) (s k i) /\
      one_sided (fun r => z r k i) r side (tangent P s (minus y x) k i).
  Proof.
    intros C Side.
    set (good d k i s := unit_slope P k i (z r k i) s /\ one_sided (activate P k i) (z r k i) d s).
    assert (Choice : forall d, is_side d -> exists s : nat -> vector, forall k, (k < S (depth P))%nat ->
              forall i, (i < width P k)%nat -> good d k i (s k i)).
    { intros d D. apply (finite_choice (fun _ => 0) (fun k s => forall i, (i < width P k)%nat -> good d k i (s i))).
      intros k ?. apply (finite_choice 0 (good d k)). intros i ?.
      apply unit_sided with (X k i); [apply C; split; [lia|]|]; easy. }
    destruct (Choice 1) as [p Right]; [now left|]. destruct (Choice (-1)) as [q Left]; [now right|].
    set (pick k i w := if Rle_dec 0 (side * w) then p k i else q k i).
    set (w := fix w k := match k with O => minus y x
                                 | S k => fun i => wdot (weight P (S k) i) (fun j => pick k j (w k j) * w k j) end).
    exists (fun k i => pick k i (w k i)).
    assert (E : forall k, tangent P (fun k i => pick k i (w k i)) (minus y x) k = w k)
      by (induction k; simpl; now rewrite ?IHk).
    intros k i U. split; [unfold pick; destruct U, (Rle_dec _ _); [apply Right|apply Left]; lia|]. rewrite E. clear E.
    revert i U. induction k; intros i U; [apply (one_sided_affine (x i))|].
    eapply one_sided_ext; [apply (one_sided_add 1); [|apply (one_sided_const (b (S k) i))]|..].
    - apply (one_sided_wdot (weight P (S k) i) (fun r j => activate P k j (z r k j)) (fun j =>
        pick k j (w k j) * w k j)).
      intros e I. eapply ascending_in, (unit_before _ _ _ _ U) in I; [|now apply (rows_ascend P WF (S k))].
      apply (one_sided_chain _ (fun r => z r k (fst e))); auto; destruct I; [apply Right|apply Left]; lia.
    - intros. unfold z. simpl. lra.
    - simpl. lra.
  Qed.

  (** For any linear functional c of layer l. The region X shows that the smooth units are regular. *)
  Theorem mean_value l c t size bound : (l <= depth P)%nat -> 0 <= size ->
    (forall i, (i < width P 0)%nat -> minus y x i = size * input_tangent P t i) ->
    (forall r, 0 <= r <= 1 -> point P (z r) /\ contains P X (z r)) ->
    (forall r s, 0 <= r <= 1 -> generic P (z r) s t ->
      sum (width P l) (fun i => c i * tangent P s (input_tangent P t) l i) <= bound) ->
    sum (width P l) (fun i => c i * minus (values P b y l) (values P b x l) i) <= size * bound.
  Proof.
    intros Hl Size Along In Bound. set (n := width P l). set (g r := sum n (fun i => c i * z r l i)).
    assert (D : two_sided g 0 1).
    { intros r side [_ C]%In Side. destruct (values_sided r side C Side) as [s Sided]. eexists.
      apply (one_sided_sum n c (fun r => z r l) (tangent P s (minus y x) l)). intros. now apply Sided. }
    replace (sum n _) with (g 1 - g 0).
    2: { unfold g, z. replace (on_segment x y 1) with y by (extensionality i; unfold on_segment, minus; lra).
         replace (on_segment x y 0) with x by (extensionality i; unfold on_segment; lra).
         one_sum. apply sum_ext. intros. unfold minus. lra. }
    replace (size * bound) with (size * bound * (1 - 0)) by lra. apply mean_value_inequality; [lra|easy|].
    apply (crossings_ignored _ _ (flat_map (fun k =>
      map (fun i r => z r k i) (seq 0 (width P k))) (seq 0 (S (depth P)))));
      [easy|].
    intros r Hr Rest w W. destruct (In r) as [Point C]; [lra|]. destruct (values_sided r 1 C) as [s Sided]; [now left|].
    pose proof (tangent_scale P s _ _ _ WF Along) as Scale.
    replace w with (size * sum n (fun i => c i * tangent P s (input_tangent P t) l i)).
    - destruct Size as [Size| <-]; [|lra]. apply Rmult_le_compat_l, (Bound r); [lra..|]. split; [easy|apply Sided|].
      intros k i U _ Z. enough (tangent P s (minus y x) k i = 0) as E by (rewrite Scale in E by easy; nra).
      apply (Rest (fun r => z r k i)); [|easy|now apply Sided]. destruct U. apply in_flat_map. exists k.
      split; [|apply (in_map (fun i r => z r k i))]; apply in_seq; lia.
    - apply (one_sided_unique g r 1); [now left| |easy].
      eapply one_sided_ext; [apply (one_sided_sum n c (fun r => z r l) (tangent P s (minus y x) l))|easy|].
      + intros. now apply Sided.
      + one_sum. apply sum_ext. intros. rewrite Scale by easy. lra.
  Qed.
End Segment.

(** Some linear functional is at most the norm, and equals it at v. *)
Lemma supporting kind n v : exists c, norm kind n v <= sum n (fun i => c i * v i) /\
  forall u, sum n (fun i => c i * u i) <= norm kind n u.
Proof.
  set (sign x := if Rle_dec 0 x then 1 else -1).
  assert (Sign : forall x u, sign x * x = Rabs x /\ sign x * u <= Rabs u) by (intros; unfold sign; cases; lra).
  destruct kind.
  - induction n as [|n (c & At & Under)]; [exists v; simpl; split; intros; lra|]. cbn [norm greatest] in *.
    set (top := greatest n _) in At |- *. destruct (Rle_dec top (Rabs (v n))).
    + exists (set (fun _ => 0) n (sign (v n))).
      assert (E : forall u, sum (S n) (fun i => set (fun _ => 0) n (sign (v n)) i * u i)
        = sign (v n) * u n) by (intros; unfold set; rewrite (sum_single _ _ n), Nat.eqb_refl; auto;
          intros ? _ ->%Nat.eqb_neq; lra).
      split; [|intros u]; rewrite E; [rewrite (proj1 (Sign _ 0)); apply Rmax_lub; lra|].
      eapply Rle_trans; [apply Sign|apply Rmax_r].
    + exists (set c n 0). assert (E : forall u, sum (S n) (fun i => set c n 0 i * u i) = sum n (fun i => c i * u i)).
      { intros. unfold set. simpl. rewrite Nat.eqb_refl, Rmult_0_l, Rplus_0_r. apply sum_ext. intros i ?.
        destruct (Nat.eqb_spec i n); [lia|easy]. }
      split; [|intros u]; rewrite E; [apply Rmax_lub; lra|]. eapply Rle_trans; [apply Under|apply Rmax_l].
  - assert (Square : forall u, sum n (fun i => u i * u i) = norm L2 n u * norm L2 n u)
      by (intros; symmetry; apply sqrt_sqrt, squares_nonneg).
    pose proof (norm_nonneg L2 n v) as [V|V]; [|exists (fun _ => 0); split; intros; rewrite sum_zero by (intros; lra);
      [lra|apply norm_nonneg]].
    set (a := norm L2 n v) in *. exists (fun i => / a * v i). split; [|intros u].
    + rewrite (sum_ext n _ (fun i => / a * (v i * v i))), sum_scale, Square by (intros; lra). fold a. right. field. lra.
    + set (p := sum n _). pose proof (squares_nonneg n (fun i => u i - p * (/ a * v i))) as Q.
      rewrite (sum_ext n _ (fun i => u i * u i - 2 * p * (/ a * v i * u i) + p * p * (/ a * / a) * (v i * v i))) in Q
        by (intros; lra).
      rewrite sum_plus, sum_minus, !sum_scale, !Square in Q. fold p a in Q. pose proof (norm_nonneg L2 n u).
      replace (p * p * (/ a * / a) * (a * a)) with (p * p) in Q by (field; lra). nra.
  - exists (fun i => sign (v i)).
    split; intros; apply sum_le; intros; [now rewrite (proj1 (Sign _ 0)); right|apply Sign].
Qed.
