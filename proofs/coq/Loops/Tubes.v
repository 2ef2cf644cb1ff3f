(** Tubes: for a cell of states, a form that holds its trajectories period after period. The counterpart of
    loops/tubes.py, and of [approaching] and [settling] in loops/theorem.py. *)

From Coq Require Import Permutation.
From Lip Require Export Loops.Period.

Definition covers (n : nat) (F : form) (v : vector) : Prop := exists eps, in_cube eps /\ form_holds n F eps v.

Fixpoint inserted (key : nat -> Z) (k : nat) (l : list nat) : list nat :=
  match l with j :: rest => if (key j <? key k)%Z then j :: inserted key k rest else k :: l | [] => [k] end.

(** By rising keys. Equal ones keep their order. *)
Definition ranked (key : nat -> Z) (l : list nat) : list nat := fold_right (inserted key) [] l.

Lemma ranked_permutes key l : Permutation (ranked key l) l.
Proof.
  induction l as [|k l IH]; [easy|]. simpl. rewrite <- IH at 2. generalize (ranked key l). intros r.
  induction r as [|j r IHr]; [easy|]. simpl. destruct Z.ltb; [|easy]. rewrite IHr. apply perm_swap.
Qed.

(** What a proof chooses, and the claim's maps with that many bits. [inward] is the weighting, and [outward] its
    inverse. *)
Record tubes := { places : Z; kept : nat; controller : list stage; inward : affine; outward : affine }.

(** A cell's ends. *)
Definition ends := ((nat -> Z) * (nat -> Z))%type.

Section Tubes.
  Variables (A : answers) (c : loop_claim) (T : tubes).
  Let b := places T.
  Let n := states (loop_plant c).

  Definition linear (M : affine) : form -> form := through b n n M (fun _ => 0%Z).
  Definition from_cell (cell : ends) : form := resized n (kept T) (renamed n (from_ends n (fst cell) (snd cell))).
  Definition cube : ends := (fun _ => - Z.shiftl 1 b, fun _ => Z.shiftl 1 b)%Z.

  (** Plus or minus the centre. *)
  Definition centred (sign : Z) : form -> form :=
    moved n (fun j => sign * qdown (nth j (loop_centre c) 0%Q) b)%Z (fun _ => 1%Z).

  Definition length_of (F : form) : Z := znorm L2 n (form_size (linear (inward T) F)).
  Definition has_arrived (F : form) : bool := (length_of (centred (-1) F) <=? Z.shiftl 1 b)%Z.

  (** Keep the symbols that a box would fit worst. The others become a box in the ellipsoid's coordinates. *)
  Definition reduced (F : form) : form :=
    let seen := linear (inward T) F in
    let key := memo (symbols F) (fun k => let size j := Z.abs (term seen k j) in zmax n size - zsum n size)%Z in
    let order := ranked key (seq 0 (symbols F)) in
    let zero _ := 0%Z in
    let dropped := linear (inward T) (only (skipn (kept T - n) order) F zero (blur F)) in
    let box := renamed n (moved n zero (form_size dropped) nothing) in
    copied n (independent_sum (only (firstn (kept T - n) order) F (origin F) zero) (linear (outward T) box)).

  (** A tube is the form of its states, and that of their differences if it is [paired]. *)
  Definition advanced (paired : bool) (tube : form * form) : result (form * form) :=
    require in_limits b n (safe c) (fst tube) else "a tube leaves the safe box";
    let rows := if paired then 2%nat else 1%nat in
    let X := twins rows (fun r => resized n (kept T) (if is_value r then fst tube else snd tube)) in
    do next <- period A b rows c (controller T) (kept T) X;
    Ok (reduced (next O), if paired then reduced (next 1%nat) else nothing).

  Fixpoint approach (fuel : nat) (F : form) : result unit :=
    if has_arrived F then Ok tt
    else match fuel with
         | O => Rejected "a tube does not reach the ellipsoid in the claimed number of steps"
         | S fuel => do tube <- advanced false (F, nothing); approach fuel (fst tube)
         end.

  Definition ultimate_box : list interval :=
    map (fun i => let (x, far) := (nth i (loop_centre c) 0, nth i (ultimate c) 0)%Q in
    (Some (x - far), Some (x + far))%Q) (seq 0 n).

  (** So many periods, from the period t on. *)
  Fixpoint follow (paired : bool) (count t : nat) (tube : form * form) : result (form * form) :=
    match count with
    | O => Ok tube
    | S count =>
        require (t <? settling c)%nat || in_limits b n ultimate_box (fst tube)
        else "a tube exceeds the ultimate bound after the claimed settling time";
        do tube <- advanced paired tube;
        follow paired count (S t) tube
    end.

  (** For a cell of the cube around the ellipsoid, in the ellipsoid's own coordinates. *)
  Definition settle (cell : ends) : result unit :=
    let first := (centred 1 (linear (outward T) (from_cell cell)), linear (outward T) (from_cell cube)) in
    do tube <- follow (if rate c then true else false) (stride_length c) 0 first;
    require match rate c with Some r => length_of (snd tube) <=? qdown r b | None => true end%Z
      else "the rate is not proved";
    require has_arrived (fst tube) else "a tube does not return to the ellipsoid after a stride";
    do _ <- follow false (settling c) (stride_length c) (fst tube, nothing);
    Ok tt.

  (** * Soundness *)

  Variables (net : network) (V : nat -> row).
  Let P := loop_plant c.
  Let W := apply (loop_weighting c).
  Let sensed := length (results (observations P)).

  Record fitting : Prop := {
    enough_bits : (16 <= b)%Z;
    truthful : true_answers A;
    controller_rounds : stages_of net b 0 sensed (layers net) = Ok (controller T);
    controls_fit : outputs_of sensed (layers net) = controls P;
    law_fits : length (results (law P)) = n;
    inward_rounds : rounds_rows b n n (inward T) (fun i => exact_row (nth i (loop_weighting c) [])) (fun _ => Exact 0);
    outward_rounds : rounds_rows b n n (outward T) (fun i => exact_row (V i)) (fun _ => Exact 0);
    inverts : forall d i, (i < n)%nat -> dot (V i) (W d) = d i }.

  Hypothesis Fit : fitting.
  Let B : (0 <= b)%Z. Proof. pose proof (enough_bits Fit). lia. Qed.
  Local Notation u := (two b).

  Lemma covers_same F v w : covers n F v -> (forall j, (j < n)%nat -> v j = w j) -> covers n F w.
  Proof using. intros (eps & ? & ?) ?. exists eps. eauto using holds_same. Qed.

  Lemma inward_covers F v : covers n F v -> covers n (linear (inward T) F) (W v).
  Proof using Fit.
    intros (eps & C & H). exists eps. split; [easy|].
    apply (through_rows _ _ _ _ _ _ false _ _ _ _ B C (inward_rounds Fit) H).
    intros. rewrite exact_row_real. unfold W, apply. lra.
  Qed.

  Lemma outward_covers F v : covers n F (W v) -> covers n (linear (outward T) F) v.
  Proof using Fit.
    intros (eps & C & H). exists eps. split; [easy|].
    apply (through_rows _ _ _ _ _ _ false _ _ _ _ B C (outward_rounds Fit) H).
    intros. rewrite exact_row_real, (inverts Fit) by easy. lra.
  Qed.

  Lemma renamed_covers F v : covers n F v -> covers n (renamed n F) v.
  Proof using. intros (eps & C & (eta & ? & _ & ?)%renamed_holds); [now exists eta|easy]. Qed.

  Lemma zero_cube : in_cube (fun _ => 0).
  Proof using. intros k. rewrite Rabs_R0. lra. Qed.

  Definition in_cell (cell : ends) (z : vector) : Prop :=
    forall j, (j < n)%nat -> IZR (fst cell j) <= z j * u <= IZR (snd cell j).

  Lemma from_cell_covers cell z : in_cell cell z -> covers n (from_cell cell) (fun j => z j * u).
  Proof using.
    intros H. destruct (renamed_covers (from_ends n (fst cell) (snd cell)) (fun j => z j * u)) as (eps & ? & ?).
    - exists (fun _ => 0). split; [apply zero_cube|now apply from_ends_holds].
    - exists eps. split; [easy|now apply resized_holds].
  Qed.

  Lemma in_cube_cell z : norm L2 n z <= 1 -> in_cell cube z.
  Proof using Fit.
    intros H j J. pose proof (Rle_trans _ _ _ (norm_entry L2 n z j J) H) as ?%abs_le. pose proof (two_pos b B).
    cbn [cube fst snd]. rewrite opp_IZR, shiftl_real by easy. nra.
  Qed.

  Lemma centred_covers sign F v w : (sign = 1 \/ sign = -1)%Z -> covers n F v ->
    (forall j, w j = v j + IZR sign * centre_point c j * u) -> covers n (centred sign F) w.
  Proof using Fit.
    intros Sign (eps & C & H) E. exists eps. split; [easy|]. apply (moved_holds _ _ _ _ _ _ _ H). intros j _.
    pose proof (qdown_spec (nth j (loop_centre c) 0%Q) b B).
    pose proof (b2z_range (qloses (nth j (loop_centre c) 0%Q) b)).
    rewrite E, mult_IZR. unfold centre_point. apply abs_le. destruct Sign as [-> | ->]; lra.
  Qed.

  Lemma weighting_scales k v i : W (fun j => v j * k) i = W v i * k.
  Proof using. unfold W, apply. rewrite Rmult_comm, <- dot_scale. apply dot_ext. intros. lra. Qed.

  Lemma length_of_bounds F v k : 0 < k -> covers n F (fun j => v j * k) -> k * norm L2 n (W v) <= IZR (length_of F).
  Proof using Fit.
    intros K (eps & C & H)%inward_covers. apply Rmult_le_reg_l with (/ k); [now apply Rinv_0_lt_compat|].
    rewrite <- Rmult_assoc, Rinv_l, Rmult_1_l by lra. apply znorm_above; [now apply Rlt_le, Rinv_0_lt_compat|].
    intros i I.
    pose proof (form_size_bounds _ _ _ _ i C H I) as Size.
    rewrite weighting_scales, Rabs_mult, (Rabs_pos_eq k) in Size by lra.
    apply Rmult_le_reg_l with k; [easy|]. rewrite <- Rmult_assoc, Rinv_r by lra.
    pose proof (Rle_abs (IZR (form_size (linear (inward T) F) i))). lra.
  Qed.

  Lemma has_arrived_sound F x : has_arrived F = true -> covers n F (fun j => x j * u) -> in_ellipsoid c x.
  Proof using Fit.
    intros Short%Z.leb_le%IZR_le H. pose proof (two_pos b B) as Pos. rewrite shiftl_real in Short by easy.
    apply (centred_covers (-1) _ _ (fun j => minus x (centre_point c) j * u)), length_of_bounds in H; auto;
      [|intros; unfold minus; lra]. unfold in_ellipsoid, apart. fold n W. nra.
  Qed.

  Lemma reduced_covers F v : covers n F v -> covers n (reduced F) v.
  Proof using Fit.
    intros (eps & C & H). unfold reduced. set (order := ranked _ _). set (zero _ := 0%Z).
    assert (Parts : Permutation (firstn (kept T - n) order ++ skipn (kept T - n) order) (seq 0 (symbols F)))
      by (rewrite firstn_skipn; apply ranked_permutes).
    set (l := firstn _ _) in *. set (l' := skipn _ _) in *. clearbody l l'. set (G := only l F _ _).
    set (D := only l' F _ _).
    set (first := fun k => eps (nth k l O)). set (rest j := v j - form_value G first j).
    assert (Rest : covers n D rest).
    { exists (fun k => eps (nth k l' O)). split; [intros k; apply C|]. intros j J%H. unfold rest, form_value in *.
      rewrite (parted _ _ _ (origin F) zero zero (blur F) _ _ Parts) in J. fold G D first in J.
      change (origin D j) with 0%Z. change (origin G j) with (origin F j). change (blur D j) with (blur F j).
      rewrite abs_le in *. lra. }
    apply inward_covers in Rest as (eta & C' & Rest).
    destruct (outward_covers (renamed n (moved n zero (form_size (linear (inward T) D)) nothing)) rest) as
      (last & ? & Box).
    { apply renamed_covers. exists eta. split; [easy|].
      apply moved_holds with (v := fun _ => 0); [now apply exactly_holds|].
      intros j J. unfold zero. rewrite !Rminus_0_r. now apply (form_size_bounds n _ eta). }
    exists (join (symbols G) first last). split; [apply join_in_cube; [intros k; apply C|easy]|]. apply copied_holds.
    eapply holds_same; [apply (independent_sum_holds _ G _ first last (form_value G first)), Box|intros; unfold rest;
      lra].
    intros j _. change (blur G j) with 0%Z. apply abs_le. lra.
  Qed.

  Definition holds_pair (factor : R) (tube : form * form) (x y : vector) : Prop :=
    forall v, covers n (if is_value (row_of v) then fst tube else snd tube) (fun j => seen b factor v (x j) (y j)).

  Lemma alone F G x : covers n F (fun j => x j * u) -> covers n G (fun _ => 0) -> holds_pair 0 (F, G) x x.
  Proof using. intros ? H []; try easy. apply (covers_same _ _ _ H). intros. unfold seen. lra. Qed.

  Lemma nothing_covers : covers n nothing (fun _ => 0).
  Proof using. exists (fun _ => 0). split; [apply zero_cube|now apply exactly_holds]. Qed.

  Definition is_safe (d : influence) (x : vector) : Prop := period_defined net P d x /\ in_box (safe c) x.

  Lemma advanced_sound paired tube next factor d x y : advanced paired tube = Ok next -> paired = true \/ factor = 0 ->
    holds_pair factor tube x y -> allowed c d x -> allowed c d y ->
    is_safe d x /\ holds_pair factor next (after_period c net d x) (after_period c net d y).
  Proof using Fit.
    intros H Paired Holds X Y. step H as Safe. step H as F Period. injection H as <-.
    destruct (each_view _ Holds) as [E Each].
    destruct (period_sound _ _ _ _ _ factor (enough_bits Fit) (truthful Fit) net (controller_rounds Fit)
      (controls_fit Fit)
                _ _ _ E d x y Period) as (? & m & E' & Next); try easy.
    { intros v. destruct (Each v). do 2 (split; [easy|]). now apply resized_holds. }
    split; [split; [easy|]; apply (in_limits_sound _ _ _ _ (E First) _ B Safe); apply (Each First)|].
    fold P in Next. rewrite (law_fits Fit) in Next. intros v. destruct (Next v) as (? & _ & ?).
    destruct v, paired; try (apply reduced_covers; now eexists; split; eassumption).
    destruct Paired as [| ->]; [easy|]. apply (covers_same _ _ _ nothing_covers). intros. unfold seen. lra.
  Qed.

  (** A trajectory under allowed influences. *)
  Definition runs (d : nat -> influence) (x : nat -> vector) : Prop :=
    forall t, allowed c (d t) (x t) /\ x (S t) = after_period c net (d t) (x t).

  Theorem approach_sound d x fuel : runs d x -> forall F t, approach fuel F = Ok tt ->
    covers n F (fun j => x t j * u) ->
    exists s, (t <= s <= t + fuel)%nat /\ in_ellipsoid c (x s) /\ forall r, (t <= r < s)%nat -> is_safe (d r) (x r).
  Proof using Fit.
    intros Runs. induction fuel as [|fuel IH]; intros F t H Holds; cbn [approach] in
    H; destruct (has_arrived F) eqn:Arrived; try easy.
    1, 2: exists t; split; [lia|]; split; [now apply (has_arrived_sound F)|lia].
    step H as tube Step. destruct (Runs t) as [Allowed Next].
    destruct (advanced_sound _ _ _ 0 _ _ _ Step (or_intror eq_refl)
      (alone _ _ _ Holds nothing_covers) Allowed Allowed) as [? Pair].
    rewrite <- Next in Pair. destruct (IH _ (S t) H (Pair First)) as (s & ? & ? & Safe). exists s. split; [lia|].
    split; [easy|].
    intros r ?. destruct (Nat.eq_dec r t) as [->|]; [easy|apply Safe; lia].
  Qed.

  Definition is_near (x : vector) : Prop :=
    forall i, (i < n)%nat -> Rabs (x i - centre_point c i) <= Q2R (nth i (ultimate c) 0%Q).

  Lemma ultimate_near x : in_box ultimate_box x -> is_near x.
  Proof using.
    intros H i I. specialize (H i). unfold ultimate_box in H. set (f := fun i : nat => _) in H.
    rewrite (nth_indep _ _ (f O)), map_nth, seq_nth in H by now rewrite ?map_length, ?seq_length.
    destruct H as [Low High]. cbn [f fst snd Nat.add] in *. autorewrite with real in *. unfold centre_point.
    apply abs_le. lra.
  Qed.

  Lemma follow_sound paired factor d x y count : runs d x -> runs d y -> paired = true \/ factor = 0 ->
    forall t tube last,
    follow paired count t tube = Ok last -> holds_pair factor tube (x t) (y t) ->
    holds_pair factor last (x (t + count)%nat) (y (t + count)%nat) /\
    forall r, (t <= r < t + count)%nat -> is_safe (d r) (x r) /\ ((settling c <= r)%nat -> is_near (x r)).
  Proof using Fit.
    intros X Y Paired. induction count as [|count IH]; intros t tube last H Holds.
    { injection H as <-. rewrite Nat.add_0_r. split; [easy|lia]. }
    step H as Near. step H as next Step. destruct (X t) as [AX NX], (Y t) as [AY NY].
    destruct (advanced_sound _ _ _ _ _ _ _ Step Paired Holds AX AY) as [? Pair]. rewrite <- NX, <- NY in Pair.
    destruct (IH _ _ _ H Pair) as [? Later]. rewrite Nat.add_succ_r. split; [easy|]. intros r ?.
    destruct (Nat.eq_dec r t) as [->|]; [|apply Later; lia]. split; [easy|]. intros ?.
    apply orb_prop in Near as [?%Nat.ltb_lt|Near]; [lia|]. destruct (Holds First) as (eps & C & ?).
    now apply ultimate_near, (in_limits_sound _ _ _ _ eps _ B Near).
  Qed.

  (** A state in the ellipsoid's own coordinates. *)
  Definition own (x : vector) : vector := W (minus x (centre_point c)).

  Lemma first_pair cell factor x y : in_cell cell (own x) -> in_cell cell (own y) -> 0 <= factor ->
    factor * apart c x y <= 1 ->
    holds_pair factor (centred 1 (linear (outward T) (from_cell cell)), linear (outward T) (from_cell cube)) x y.
  Proof using Fit.
    intros X Y Sign Short.
    assert (State : forall x, in_cell cell (own x) ->
      covers n (centred 1 (linear (outward T) (from_cell cell))) (fun j => x j * u)).
    { intros z Z%from_cell_covers.
      apply (centred_covers _ _ (fun j => minus z (centre_point c) j * u)); [auto| |intros; unfold minus; lra].
      apply outward_covers, (covers_same _ _ _ Z). intros. now rewrite weighting_scales. }
    intros []; [now apply State..|]. apply outward_covers.
    eapply covers_same; [apply (from_cell_covers cube (fun j => W (minus x y) j * factor))|].
    - intros j J. pose proof (norm_entry L2 n (W (minus x y)) j J) as Entry%abs_le.
      change (norm _ _ _) with (apart c x y) in Entry.
      pose proof (two_pos b B). assert (-1 <= W (minus x y) j * factor <= 1) by nra.
      cbn [cube fst snd]. rewrite opp_IZR, shiftl_real by easy. nra.
    - intros j _. unfold seen. rewrite !weighting_scales. f_equal. rewrite <- weighting_scales. f_equal.
      extensionality i. unfold minus. lra.
  Qed.

  Theorem settle_returns cell d x : settle cell = Ok tt -> runs d x -> in_cell cell (own (x O)) ->
    in_ellipsoid c (x (stride_length c)) /\
    forall r, (r < stride_length c + settling c)%nat -> is_safe (d r) (x r) /\ ((settling c <= r)%nat -> is_near (x r)).
  Proof using Fit.
    intros H X Cell. step H as tube Stride. step H as _. step H as Arrived. step H as last Rest.
    apply (follow_sound _ 0 d x x _ X X (or_intror eq_refl)) in
    Stride as [Pair Early]; [|apply first_pair; easy || lra].
    apply (follow_sound _ 0 d x x _ X X (or_intror eq_refl)) in
    Rest as [_ Late]; [|apply alone; [apply (Pair First)|apply nothing_covers]].
    split; [apply (has_arrived_sound _ _ Arrived (Pair First))|]. intros r ?.
    destruct (Nat.lt_ge_cases r (stride_length c)); [apply Early|apply Late]; lia.
  Qed.

  Theorem settle_contracts cell r d x y : settle cell = Ok tt -> rate c = Some r -> runs d x -> runs d y ->
    in_cell cell (own (x O)) -> in_cell cell (own (y O)) ->
    apart c (x (stride_length c)) (y (stride_length c)) <= Q2R r * apart c (x O) (y O).
  Proof using Fit.
    unfold settle. intros H Rate X Y CX CY. rewrite Rate in H. step H as tube Stride. step H as Short%Z.leb_le%IZR_le.
    clear H.
    pose proof (two_pos b B) as Pos. pose proof (qdown_spec r b B). set (far := apart c (x O) (y O)).
    set (near := apart c _ _).
    assert (Any : forall factor, 0 < factor -> factor * far <= 1 -> factor * near <= Q2R r).
    { intros factor F Unit. apply (follow_sound _ factor d x y _ X Y (or_introl eq_refl)) in
      Stride as [Pair _]; [|apply first_pair; easy || lra].
      enough (factor * u * near <= IZR (length_of (snd tube))) by nra. apply length_of_bounds; [nra|].
      apply (covers_same _ _ _ (Pair Gap)). intros. unfold seen, minus. simpl. lra. }
    assert (0 <= far /\ 0 <= near) as [[Far|Far] Near] by (split; apply norm_nonneg).
    - specialize (Any (/ far) (Rinv_0_lt_compat _ Far) ltac:(rewrite Rinv_l; lra)).
      apply (Rmult_le_compat_l far) in Any; [|lra].
      rewrite <- Rmult_assoc, Rinv_r in Any; lra.
    - rewrite <- Far in *. destruct Near as [Near|]; [|lra]. pose proof (Rle_abs (Q2R r)).
      pose proof (Rabs_pos (Q2R r)).
      specialize (Any ((Rabs (Q2R r) + 1) / near) ltac:(apply Rdiv_lt_0_compat; lra) ltac:(lra)).
      field_simplify in Any; lra.
  Qed.
End Tubes.
