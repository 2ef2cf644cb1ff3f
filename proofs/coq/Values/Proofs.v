(** Proofs of bounds on values, and what they share: the counterpart of values.py.

    A proof is a tree over the same regions as a slope's. Its goal is a list of rows, which `rows` takes one by one. *)

From Lip Require Export Values.Promises Values.Leaf Base.Equality Values.Parts Claims.Segments Rules.Regions Rules.Walk.

Section Proofs.
  Variable read_sector : problem -> region -> json -> result sector.

  Definition value_rule (P : problem) (K : option sector) (limit : Q) (c : list (nat -> Z) * region) (node : json) :=
    let (rows, X) := c in
    do rule <- text (field node "rule");
    if rule == "value" then do _ <- value_leaf P X read_sector K limit rows node; Ok []
    else if rule == "empty" then do _ <- empty P X node; Ok []
    else if rule == "rows" then having node [] (fun _ => Ok (map (fun row => ([row], X)) rows))
    else require negb (rule == "flat") else "there is no such rule";
         do regions <- subregions P X node rule; Ok (map (pair rows) regions).

  Variables (net : network) (kind : norm_kind) (whole : list interval).
  Local Notation n := (inputs net).

  Definition plain_claim : claim :=
    {| lower := 0; upper := 0; hull := whole; union := []; around := None; varying := seq 0 n; weighting := identity n;
       outputs := identity (output_count net); input_norm := kind; output_norm := Linf |}.

  (** The part of the box within r of the centre in each input, rescaled. *)
  Definition cube (A : arithmetic) (centre : list Q) (r : Q) : nat -> Q * Q :=
    let (c, ends) := (of_list 0%Q centre, of_list (None, None) whole) in
    memo n (fun i => let (l, h) := (Qred (c i - r), Qred (c i + r)) in
                     (scale (- exponent A 0 i) (match fst (ends i) with Some e => qmax l e | None => l end),
                      scale (- exponent A 0 i) (match snd (ends i) with Some e => qmin h e | None => h end))).

  Definition check_values (A : arithmetic) (P : problem) (K : option sector) (shape : option axes)
      (centre : list Q) (r : Q) (rows : list zrow) (limit : Q) (proof : json) : result unit :=
    do _ <- record proof ["ranges"; "nodes"]%string [];
    do ranges <- text (field proof "ranges");
    let (ends, ball) := (cube A centre r, option_map (fun shape => round_ball net A shape centre r) shape) in
    let piece := part P ends ball ranges in
    do X <- match K with
            | None => root piece
            | Some K => do X <- sector_ranges P K ends ball ranges; Ok (refine piece no_hints X)
            end;
    walk (value_rule piece K (scale (- for_outputs A) limit)) (map entry rows, X) (field proof "nodes").

  Definition prover_for (asked : json -> result answers) (shared : json) : result prover :=
    do _ <- record shared ["arithmetic"; "layers"]%string [];
    require biases_known net && (length whole <=? n)%nat else "the biases are unknown, and so are the values";
    do A <- read_arithmetic net (field shared "arithmetic");
    do answers <- asked (field shared "arithmetic");
    do P <- pose answers net plain_claim A;
    do K <- nullable (field shared "layers") None (fun v => do X <- root P; do K <- read_sector P X v; Ok (Some K));
    do shape <- if same_norm kind Linf then Ok None
                else do shape <- make_axes net plain_claim A; Ok (Some (shape (width P 1) (maps P 1)));
    let unit := scale (for_outputs A - for_directions A) 1 in
    Ok {| shared_constants row := option_map (fun K => qmax (squared_slope K row) 0 * (unit * unit))%Q K;
          stays_below := check_values A P K shape |}.

  Hypothesis Sectors : forall P X v K, well_formed P -> read_sector P X v = Ok K ->
    sector_region K = X /\ exists lambda, true_sector P K lambda.

  Lemma value_tree P K limit rows X nodes z centre row : well_formed P -> point P z ->
    (forall k i, ranged P k i = true) ->
    from_centre P centre (z O) -> (forall shared, K = Some shared -> usable P z shared) ->
    walk (value_rule P K limit) (rows, X) nodes = Ok tt -> contains P X z -> In row rows ->
    weighted_outputs P z row < Q2R limit.
  Proof.
    intros WF Point Ranged From Usable.
    apply (walk_settles _ (fun c => contains P (snd c) z -> In row (fst c) -> weighted_outputs P z row < Q2R limit)).
    clear rows X. intros [rows X] node cases H Cases Inside Row. cbn [fst snd] in *. step H as rule _.
    destruct (rule == "value"); [|destruct (rule == "empty"); [|destruct (rule == "rows")]].
    - step H as [] Leaf. eapply value_leaf_sound; eauto.
    - step H as ? Empty. now apply (empty_sound P z) in Empty.
    - step H as _ _. injection H as <-. apply (Cases ([row], X));
        [now apply (in_map (fun row => ([row], X)))|easy|now left].
    - step H as _. step H as regions Keep. apply (subregions_keep P z) in Keep as (Y & ? & ?); auto. injection H as <-.
      apply (Cases (rows, Y)); auto using in_map.
  Qed.

  Section Posed.
    Variables (A : arithmetic) (P : problem) (K : option sector).
    Hypotheses (Poses : poses net plain_claim A P) (Known : biases_known net = true) (Length : (length whole <= n)%nat).
    Hypothesis Shared : forall shared, K = Some shared ->
      root P = Ok (sector_region shared) /\ exists lambda, true_sector P shared lambda.

    Let WF := posed_well _ _ _ _ Poses.
    Let stored k i := real_value (offset (layer_at net k) i).
    Let at_ (x : vector) := values P (scaled_biases net A stored) (scaled_input A x).

    Lemma plain_domain x : in_box whole x -> in_domain plain_claim [whole] x.
    Proof. split; [exists whole; auto with datatypes|easy]. Qed.

    Lemma plain_point x : in_box whole x -> point P (at_ x).
    Proof. intros X%plain_domain. now apply (posed_point _ _ _ _ Poses). Qed.

    Lemma plain_direction x y : in_box whole x -> in_box whole y -> same_beyond net x y ->
      exists t, norm (norm_in P) (dimension P) t <= 1 /\ forall i, (i < width P 0)%nat ->
        minus (scaled_input A y) (scaled_input A x) i = apart net kind x y * power (- for_directions A)
          * input_tangent P t i.
    Proof.
      intros X%plain_domain Y%plain_domain Same. unfold apart. rewrite <- identity_norm.
      apply (posed_direction _ _ _ _ Poses y x). do 2 (split; [easy|]). cbn. intros i. rewrite in_seq. intros.
      apply Same. lia.
    Qed.

    Lemma plain_joined x y : in_box whole x -> in_box whole y -> same_beyond net x y ->
      joined P (scaled_input A x) (scaled_input A y).
    Proof.
      intros X Y (t & ? & E)%(plain_direction x y X Y). exists t. eexists. split; [|split; [easy|apply E]].
      apply Rmult_le_pos; [apply norm_nonneg|apply Rlt_le, power_pos].
    Qed.

    Lemma plain_outputs row x : of_outputs net row ->
      weighted_outputs P (at_ x) (entry row) = rdot row (function_of net x) * power (- for_outputs A).
    Proof.
      intros Row. unfold weighted_outputs. rewrite (posed_width _ _ _ _ Poses), (rdot_dense _ _ _ _ Row).
      cbn [outputs plain_claim].
      rewrite identity_length. one_sum. apply sum_ext. intros i I. unfold at_.
      rewrite (posed_outputs _ _ _ _ Poses) by (cbn; now rewrite identity_length). cbn [outputs plain_claim].
      rewrite apply_identity by easy. symmetry. apply Rmult_assoc.
    Qed.

    Lemma plain_shape : cut_by P = None /\ has_biases P = true /\ width P 0 = n /\ bits P = precision A.
    Proof. destruct (posed_shape _ _ _ _ Poses) as (-> & ? & ?). now rewrite (posed_uncut _ _ _ _ Poses). Qed.

    Lemma shared_constant shared row x y : K = Some shared -> of_outputs net row ->
      in_box whole x -> in_box whole y -> same_beyond net x y ->
      let (change, unit) := (rdot row (function_of net y) - rdot row (function_of net x),
        power (for_outputs A - for_directions A)) in
      change * change <= Rmax (Q2R (squared_slope shared row)) 0 * (unit * unit)
        * (apart net kind x y * apart net kind x y).
    Proof.
      intros [Root [lambda Sector]]%Shared Row X Y Same. destruct plain_shape as (Uncut & Biases & _).
      pose proof (sector_ready _ _ _ Sector) as Ready. set (bound := Rmax _ 0).
      assert (Sign : 0 <= bound) by apply Rmax_r.
      assert (Columns : ascending 0 (width P (depth P)) row = true)
        by (rewrite (posed_width _ _ _ _ Poses); cbn; now rewrite identity_length).
      pose proof (change_bounded P shared lambda WF Biases Uncut Ready (fun z H =>
        root_contains P z WF H _ Root) (depth P)
                    (fun i => IZR (entry row i)) bound _ _ (le_n _) Sign (plain_point x X) (plain_point y Y)
                    (plain_joined x y X Y Same)) as Change.
      lapply Change; [clear Change; cbv zeta|].
      2: { intros G s L. cbv zeta. rewrite <- (rdot_dense _ _ _ _ Columns).
           eapply Rle_trans; [now apply (slope_bounds _ _ _ Sector G)|].
           apply Rmult_le_compat_r; [now apply (squared_length_nonneg P shared)|apply Rmax_l]. }
      replace (sum _ _) with (weighted_outputs P (at_ y) (entry row) - weighted_outputs P (at_ x) (entry row))
        by (unfold weighted_outputs; one_sum; apply sum_ext; intros; lra).
      destruct (plain_direction x y X Y Same) as (t & Ball & Along). change (at_ ?p 0%nat) with (scaled_input A p).
      rewrite !plain_outputs, (squared_length_scaled _ _ _ _ _ Along), <- Rmult_minus_distr_r, power_minus by easy.
      pose proof (direction_length _ _ _ Ready t) as Short. pose proof (norm_nonneg (norm_in P) (dimension P) t).
      assert (One : squared_length P lambda (input_tangent P t) <= 1) by (cbv zeta in Short; nra).
      set (d := _ - _). set (size := apart _ _ _ _ * _). intros Change.
      apply (Rmult_le_compat_l (bound * (size * size))) in One; [|nra].
      assert (B : (d * power (- for_outputs A)) * (d * power (- for_outputs A)) <= bound * (size * size)) by lra.
      apply (Rmult_le_compat_r (power (for_outputs A) * power (for_outputs A))) in B; [|nra].
      replace (d * d) with (d * d * (power (for_outputs A) * power (- for_outputs A))
        * (power (for_outputs A) * power (- for_outputs A)))
        by (rewrite power_cancel; lra).
      unfold size in B. lra.
    Qed.

    Lemma in_cube centre r x i : Q2R (fst (cube A centre r i)) <= scaled_input A x i
      <= Q2R (snd (cube A centre r i)) <->
      Rabs (x i - reals centre i) <= Q2R r /\ within (nth i whole (None, None)) (x i).
    Proof.
      pose proof (power_pos (- exponent A 0 i)) as Scale.
      unfold cube, memo, of_list, scaled_input, within, reals, interval.
      cbn [fst snd]. rewrite !scale_real, abs_le.
      assert (Cancel : forall a b, a * power (- exponent A 0 i) <= b * power (- exponent A 0 i) <-> a <= b)
        by (split; nra).
      rewrite !Cancel. clear. assert (Min : forall p q, Q2R (qmin p q) = Rmin (Q2R p) (Q2R q))
        by (intros; unfold qmin; destruct (qle_spec p q); cases; lra).
      destruct (@nth (option Q * option Q) i whole (None, None)) as [[l|] [h|]]; cbn [fst snd];
        rewrite ?qmax_real, ?Min, !Q2R_red, Q2R_minus, Q2R_plus; clear Min;
        cases; intuition lra.
    Qed.

    Lemma values_below shape centre r rows limit proof row y :
      (forall axes, shape = Some axes -> exists f, make_axes net plain_claim A = Ok f /\
        axes = f (width P 1) (maps P 1)) ->
      check_values A P K shape centre r rows limit proof = Ok tt ->
      In row rows -> of_outputs net row -> in_box whole (reals centre) -> in_box whole y ->
        same_beyond net (reals centre) y ->
      apart net kind (reals centre) y <= Q2R r -> rdot row (function_of net y) < Q2R limit.
    Proof.
      intros Shape H I Row C Y Same Near. destruct plain_shape as (Uncut & Biases & Inputs & Precision).
      step H as _ _. step H as ranges _. step H as X Start.
      pose proof (bits_nonneg P WF) as Bits.
      set (ends := cube A centre r) in *. set (ball := option_map _ shape) in *.
      set (piece := part P ends ball ranges) in *.
      pose proof (part_well_formed P ends ball ranges WF Biases) as Well. pose proof (plain_point y Y) as Whole.
      assert (Within : in_ends (width P 0) ends (at_ y O)).
      { intros i J. rewrite Inputs in J. apply in_cube. split; [|apply Y].
        exact (Rle_trans _ _ _ (norm_entry _ _ _ i J) Near). }
      assert (Point : point piece (at_ y)).
      { split; [exact Within| |apply Whole]. cbn. unfold ball. destruct shape; [|easy]. intros B [= <-]. split; [easy|].
        destruct (Shape _ eq_refl) as (f & Axes & ->). eexists. rewrite Inputs, Precision.
        apply ball_about with (c := plain_claim); auto.
        - congruence.
        - unfold distance. cbn. now rewrite identity_norm. }
      assert (From : from_centre piece (scaled_input A (reals centre)) (at_ y O)).
      { intros B. cbn -[scaled_input]. unfold ball. destruct shape as [axes|]; [|easy]. intros [= <-].
        rewrite Precision in *. split.
        - intros i _. pose proof (rounded_centre net A Bits axes centre r i) as E. cbv zeta in E.
          pose proof (b2z_range (off_centre (round_ball net A axes centre r) i)). lra.
        - destruct (plain_direction _ _ C Y Same) as (t & Ball & Along). set (size := apart _ _ _ _ * _) in Along.
          assert (0 <= size) by (apply Rmult_le_pos; [apply norm_nonneg|apply Rlt_le, power_pos]).
          exists (fun j => size * t j). split; [|intros i J; rewrite Along by easy; symmetry; apply wdot_scale].
          eapply Rle_trans; [|apply (rounded_radius net A Bits), Near].
          apply Rmult_le_compat_r; [now apply Rlt_le, two_pos|].
          eapply Rle_trans; [now apply (norm_scaled _ _ size _ t)|]. fold size. nra. }
      apply (value_tree piece _ _ _ _ _ (at_ y) _ (entry row) Well Point (fun _ _ => eq_refl) From) in H;
        auto using in_map.
      - change (weighted_outputs piece) with (weighted_outputs P) in H. rewrite plain_outputs, scale_real in H by easy.
        apply Rmult_lt_reg_r with (2 := H), power_pos.
      - intros shared [Root [lambda Sector]]%Shared. exists lambda. split; [|apply part_ready, Sector]. intros Linear.
        apply (contained_keeps P shared WF _ Linear), root_contains; auto.
      - destruct K as [shared|]; [|now apply root_contains]. step Start as X0 Ranges. injection Start as <-.
        destruct (Shared _ eq_refl) as [Root [lambda Sector]]. apply refine_contains; auto.
        apply (sector_ranges_contain P shared ends ball ranges lambda _ (scaled_input A (reals centre)));
          auto using root_contains.
        + intros i _. apply in_cube. split; [|apply C]. rewrite Rminus_diag_eq, Rabs_R0 by easy.
          exact (Rle_trans _ _ _ (norm_nonneg _ _ _) Near).
        + intros c Ends. set (x i := if (i <? n)%nat then c i * power (exponent A 0 i) else y i). rewrite Inputs in *.
          assert (E : forall i, (i < n)%nat -> scaled_input A x i = c i).
          { intros i J%Nat.ltb_lt. unfold scaled_input, x. now rewrite J, Rmult_assoc, power_cancel, Rmult_1_r. }
          assert (Inside : in_box whole x).
          { intros i. destruct (Nat.lt_ge_cases i n) as [J|]; [|now rewrite nth_overflow by lia].
            apply (in_cube centre r). rewrite E by easy. now apply Ends. }
          split; [intros i J; rewrite <- E by easy; apply (plain_point x Inside); lia|].
          destruct (plain_joined x y Inside Y) as (t & size & ? & ? & Along);
            [intros i J%Nat.ltb_ge; unfold x; now rewrite J|].
          exists t, size. do 2 (split; [easy|]). intros i J. rewrite <- Along by easy. unfold minus.
          now rewrite E by lia.
    Qed.
  End Posed.

  Theorem prover_sound asked shared V : (forall v answers, asked v = Ok answers -> true_answers answers) ->
    prover_for asked shared = Ok V -> sound_prover net kind whole V.
  Proof.
    intros Asked H. step H as _ _. step H as [Known Length%Nat.leb_le]%andb_true_iff. step H as A _.
    step H as answers True%Asked. step H as P Poses%(pose_sound _ _ _ _ _ True). step H as K Read.
    step H as shape Shape.
    assert (Shared : forall shared, K = Some shared -> root P = Ok (sector_region shared) /\ exists lambda,
      true_sector P shared lambda).
    { intros own ->. destruct (field shared "layers"); try discriminate Read; step Read as X Root;
        step Read as ? [<- ?]%(Sectors _ _ _ _ (posed_well _ _ _ _ Poses)); now injection Read as <-. }
    set (unit := scale _ 1) in H. injection H as <-. split; cbn [shared_constants stays_below].
    - intros row s x y E Row X Y Same. destruct K as [own|]; [|easy]. injection E as <-. unfold unit.
      rewrite !Q2R_mult, qmax_real, scale_real, Q2R_one, Q2R_zero, Rmult_1_l.
      now apply (shared_constant A P (Some own)).
    - intros centre r rows limit proof row y. apply values_below; auto. intros axes ->.
      destruct same_norm; [easy|]. step Shape as f E. injection Shape as <-. eauto.
  Qed.
End Proofs.
