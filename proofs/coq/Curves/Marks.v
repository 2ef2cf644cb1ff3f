(** The marks in integers, and the range of a curve or of its slope between two points: [Graph._between].

    The kernel's marks come as hints. They are only added to the proved ones, which they cover. *)

From Lip Require Export Curves.Pieces.

(** Bounds on the place, and on the function there. *)
Definition mark := (bounds * bounds)%type.

Fixpoint all_some {A} (l : list (option A)) : option (list A) :=
  match l with [] => Some [] | o :: rest => with_some a <- o; with_some rest <- all_some rest; Some (a :: rest) end.

Lemma all_some_in {A} (l : list (option A)) o : forall found, all_some l = Some found -> In o l ->
  exists a, o = Some a /\ In a found.
Proof.
  induction l as [|[a|] l IH]; simpl; try easy. destruct (all_some l); [|easy]. intros ? [= <-] [<-|I]; simpl; [eauto|].
  destruct (IH _ eq_refl I) as (? & ? & ?). eauto.
Qed.

Lemma up_least a b n : (0 <= b)%Z -> IZR a <= IZR n * two b -> (up a b <= n)%Z.
Proof.
  intros B H. unfold two, up in *. rewrite <- mult_IZR in H. apply le_IZR in H. rewrite Z.shiftr_div_pow2 by easy.
  pose proof (Z.div_le_lower_bound (- a) (2 ^ b) (- n)). lia.
Qed.

Section Marks.
  Variables (c : curve) (bits : Z).

  Definition mark_places : Z := (bits + 192)%Z.

  Definition proved_marks (k : nat) : option (list mark) :=
    all_some (map (fun m => with_some place <- outward mark_places (fst m);
                            with_some value <- outward mark_places (snd m); Some (place, value))
                (marks (bits + mark_places) c k)).

  (** Whether [l, u] may hold the place, or one of its repetitions. The frequency bounds 1 / (2 PI). *)
  Definition meets (frequency : bounds) (l u : Z) (place : bounds) : bool :=
    (if periodic c then
       let (slow, fast) := frequency in
       up (Z.min (l * slow) (l * fast) - Z.shiftl (snd place) bits) (bits + bits)
       <=? down (Z.max (u * slow) (u * fast) - Z.shiftl (fst place) bits) (bits + bits)
     else (l <=? snd place) && (fst place <=? u))%Z.

  (** Given l, u, and bounds that hold at both, bounds that hold between them. *)
  Definition spreader := Z -> Z -> bounds -> bounds.

  Definition through_marks (frequency : bounds) (all : list mark) : spreader :=
    fun l u ends => fold_right (fun m r => if meets frequency l u (fst m) then joined r (snd m) else r) ends all.

  Definition spreader_of (k : nat) (hinted_frequency : option bounds) (hinted : list mark) : option spreader :=
    let p := (bits + mark_places)%Z in
    with_some own <- outward mark_places (s_inv p (s_times 2 (s_pi p)));
    with_some proved <- proved_marks k;
    Some (through_marks (match hinted_frequency with Some f => joined own f | None => own end) (proved ++ hinted)).

  Definition true_spreader (k : nat) (spread : spreader) : Prop :=
    forall l u ends vl vu z v, defined_on c bits l u -> reaches c bits k (IZR l) vl -> reaches c bits k (IZR u) vu ->
      in_bounds ends vl -> in_bounds ends vu -> IZR l <= z <= IZR u -> reaches c bits k z v ->
        in_bounds (spread l u ends) v.

  Hypotheses (Supported : supported c = true) (Bits : (0 <= bits)%Z).
  Let U := two_pos bits Bits.

  Lemma meets_true frequency l u place x y : in_bounds frequency (/ (2 * PI) * two bits) -> repeats c y x ->
    IZR l <= x * two bits <= IZR u -> in_bounds place (y * two bits) -> meets frequency l u place = true.
  Proof.
    unfold meets, repeats, in_bounds. destruct frequency as [slow fast], (periodic c); cbn [fst snd]; intros F R X Y.
    2: { subst y. apply andb_true_iff. split; apply Z.leb_le, le_IZR; lra. }
    destruct R as [n R]. set (f := / (2 * PI) * two bits) in *.
    assert (0 < f) by (apply Rmult_lt_0_compat; [apply Rinv_0_lt_compat; pose proof PI_RGT_0; lra|easy]).
    assert (x * two bits * f = (y + IZR n) * (two bits * two bits)) by (rewrite <- R; unfold f; ring).
    assert (G : forall a, Rmin (a * IZR slow) (a * IZR fast) <= a * f <= Rmax (a * IZR slow) (a * IZR fast))
      by (clear - F; intros; destruct (Rle_dec 0 a); cases; nra).
    apply Z.leb_le, (Z.le_trans _ n); [|apply Z.opp_le_mono; rewrite <- (Z.opp_involutive (_ - _))]; apply up_least;
      try lia; autorewrite with real; rewrite two_plus by easy; [destruct (G (IZR l))|destruct (G (IZR u))]; nra.
  Qed.

  Lemma through_marks_covers frequency all l u ends v :
    in_bounds ends v \/ (exists m, In m all /\ meets frequency l u (fst m) = true /\ in_bounds (snd m) v) ->
    in_bounds (through_marks frequency all l u ends) v.
  Proof.
    unfold through_marks. induction all as [|m all IH]; simpl; [now intros [|(? & [] & _)]|].
    intros [|(m' & [<-|] & M & ?)]; [|rewrite M; apply in_joined; auto|];
      destruct (meets _ _ _ (fst m)); try (apply in_joined; left); apply IH; eauto.
  Qed.

  Theorem spreader_true k f hinted spread : (k < 2)%nat -> spreader_of k f hinted = Some spread ->
    true_spreader k spread.
  Proof.
    intros K. assert (0 <= mark_places /\ 0 <= bits + mark_places)%Z as [More P] by (unfold mark_places; lia).
    unfold spreader_of. destruct (outward _ _) as [own|] eqn:Own; [|easy].
    destruct (proved_marks k) as [proved|] eqn:E; [|easy].
    apply (outward_true bits _ _ (/ (2 * PI))) in Own; auto with spans.
    set (frequency := match f with Some _ => _ | _ => _ end).
    assert (F : in_bounds frequency (/ (2 * PI) * two bits)) by (destruct f; [apply in_joined|]; auto).
    intros [= <-] l u ends vl vu z v D Rl Ru Bl Bu Z R. set (r := through_marks _ _ _ _ _).
    assert (G : forall side bound, (forall w, in_bounds r (w * two bits) -> side * w <= bound) ->
      side * (v / two bits) <= bound).
    { intros side bound H.
      eapply (extremes _ c P Supported k side bound _ _ (z / two bits) _ _ _ K); [| |apply Rl|apply Ru|..|apply R].
      - apply unscaled; now rewrite ?scale_back.
      - intros y Y%unscaled%D; [|easy]. now rewrite scale_forth in Y.
      - apply H, through_marks_covers. left. now rewrite scale_back.
      - apply H, through_marks_covers. left. now rewrite scale_back.
      - intros x w X%unscaled (m & y & I & Repeats & Place & Value); [|easy]. apply H, through_marks_covers. right.
        eapply in_map, (all_some_in _ _ _ E) in I as (found & Found & I). cbv beta in Found. exists found.
        destruct (outward mark_places (fst m)) eqn:A, (outward mark_places (snd m)) eqn:B; try easy.
        injection Found as <-.
        split; [apply in_or_app; auto|]. split; [apply (meets_true _ _ _ _ x y)|]; eauto using outward_true. }
    lapply (G (- two bits) (- IZR (fst r))); [lapply (G (two bits) (IZR (snd r)))|]; unfold in_bounds;
      try (intros; lra).
    pose proof (scale_back bits Bits v). lra.
  Qed.
End Marks.
