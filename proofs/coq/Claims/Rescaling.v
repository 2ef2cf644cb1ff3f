(** From a network and a claim to the rescaled problem: the counterpart of problem.py's constructor. *)

From Lip Require Export Claims.Directions Claims.Rounding Rules.Points.

(** q times 2^e. *)
Definition scale (e : Z) (q : Q) : Q :=
  if (0 <=? e)%Z then Z.shiftl (Qnum q) e # Qden q else Qnum q # Z.to_pos (Z.shiftl (Zpos (Qden q)) (- e)).

Definition power (e : Z) : R := powerRZ 2 e.

Lemma power_pos e : 0 < power e.
Proof. apply powerRZ_lt. lra. Qed.

Lemma power_minus a b : power (a - b) = power a * power (- b).
Proof. apply powerRZ_add. lra. Qed.

Lemma power_cancel a : power a * power (- a) = 1.
Proof. now rewrite <- power_minus, Z.sub_diag. Qed.

Lemma scale_real e q : Q2R (scale e q) = Q2R q * power e.
Proof.
  assert (Two : forall b, (0 <= b)%Z -> two b = power b) by (intros [|p|p] ?; [easy|apply Zpower_pos_powerRZ|lia]).
  unfold scale, Q2R. destruct (Z.leb_spec 0 e); cbn [Qnum Qden].
  - rewrite shiftl_real, Two by easy. lra.
  - rewrite Z2Pos.id, shiftl_real, Two, Rinv_mult by (rewrite ?Z.shiftl_mul_pow2; lia).
    pose proof (power_pos (- e)). pose proof (power_cancel e). rewrite <- Rmult_assoc. f_equal.
    apply Rmult_eq_reg_r with (power (- e)); [rewrite Rinv_l|]; lra.
Qed.

Definition scale_weight (e : Z) (c : real) : real :=
  match c with Exact q => Exact (scale e q) | Surd f terms => Surd (scale e f) terms end.

Lemma scale_weight_real e c : real_value (scale_weight e c) = real_value c * power e.
Proof. destruct c; simpl; rewrite scale_real; lra. Qed.

Definition scale_row (before : nat -> Z) (after : Z) (r : wrow) : wrow :=
  map (fun p => (fst p, scale_weight (before (fst p) - after) (snd p))) r.

Lemma scale_row_real before after r v :
  wdot (scale_row before after r) (fun j => v j * power (- before j)) = wdot r v * power (- after).
Proof.
  induction r as [|[j q] r IH]; simpl; [lra|]. fold (scale_row before after r).
  rewrite IH, scale_weight_real, power_minus.
  transitivity (real_value q * v j * power (- after) * (power (before j) * power (- before j)) + wdot r v * power (- after));
    [|rewrite power_cancel]; lra.
Qed.

Definition scale_interval (e : Z) (ends : interval) : interval :=
  (option_map (scale e) (fst ends), option_map (scale e) (snd ends)).

Lemma scale_within e ends v : within ends v -> within (scale_interval e ends) (v * power e).
Proof.
  pose proof (power_pos e). destruct ends as [[l|] [h|]]; unfold within; simpl; rewrite ?scale_real; intros []; split;
    auto; nra.
Qed.

(** The certificate's choices: a unit's value is divided by 2^exponent. *)
Record arithmetic := { precision : Z; ranges_by : string; exponent : nat -> nat -> Z; for_outputs : Z;
  for_directions : Z; its_defaults : defaults }.

Definition curve_of (f : activation) : option curve := match f with Smooth c => Some c | _ => None end.

Definition has_curves (net : network) : bool :=
  existsb (fun L => some (neurons L) (fun i => if curve_of (applies L i) then true else false)) (layers net).

(** The later sets differ only for smooth units. *)
Definition read_defaults (net : network) (v : json) : result defaults :=
  do n <- match optional_field v "defaults" with Some n => integer 1 (if has_curves net then 3 else 1) n | None => Ok 1%Z end;
  Ok (if (n =? 1)%Z then Build_defaults 4 true else Build_defaults (if (n =? 2)%Z then 5 else 31) false).

Definition read_arithmetic (net : network) (v : json) : result arithmetic :=
  let sizes := of_list O (inputs net :: map neurons (layers net)) in
  let n := S (length (layers net)) in
  let start := of_list O (stages (fun k s => s + sizes k)%nat n 0 O) in
  let read := integer (-4096) 4096 in
  do _ <- record v ["bits"; "ranges"; "units"; "directions"; "outputs"]%string ["defaults"]%string;
  do chosen <- read_defaults net v;
  do b <- integer 16 4096 (field v "bits");
  do ranges <- text (field v "ranges");
  require (ranges == "linear") || (ranges == "interval") || (ranges == "zonotope")
    else "ranges are linear, interval or zonotope";
  do units <- sequence_of (start n) (field v "units");
  do units <- each read units;
  do out <- read (field v "outputs");
  do dir <- read (field v "directions");
  let units := of_list 0%Z units in
  Ok (Build_arithmetic b ranges (fun k i => units (start k + i)%nat) out dir chosen).

Lemma read_precision net v A : read_arithmetic net v = Ok A -> (16 <= precision A)%Z.
Proof.
  intros H. do 2 step H as ? _. step H as b ?%integer_ok. step H as ? _. step H as _. do 4 step H as ? _.
  injection H as <-. easy.
Qed.

Section Rescale.
  Variables (asked : answers) (net : network) (c : claim) (A : arithmetic) (dim : nat) (T : nat -> row).
  Variable cut : nat -> affine -> option rounded_ball.  (* the ball, given the first layer's width and weights *)

  (** The matrix C is the last layer. *)
  Definition extended (k : nat) : layer :=
    if (k <? length (layers net))%nat then layer_at net k else
    let rows := of_list [] (outputs c) in
    Build_layer (length (outputs c)) (fun i => exact_row (rows i)) (fun _ => Exact 0) (fun _ => Identity).

  Definition rescaled : problem :=
    let last := S (length (layers net)) in
    let all := memo last extended in
    let sizes := memo (S last) (fun k => match k with O => inputs net | S k => neurons (all k) end) in
    let by_unit {B} (f : nat -> nat -> B) := memo (S last) (fun k => memo (sizes k) (f k)) in
    let e k i := if (k =? last)%nat then for_outputs A else exponent A k i in
    let row k i := match k with
                   | O => scale_row (fun _ => for_directions A) (e k i) (exact_row (T i))
                   | S l => scale_row (e l) (e k i) (incoming (all l) i)
                   end in
    let weights := memo (S last) (fun k => memo (worth_keeping (sizes k) (row k)) (row k)) in
    let biases := by_unit (fun k i => match k with O => Exact 0 | S l => scale_weight (- e k i) (offset (all l) i) end) in
    let kind k i := match k with O => Identity | S l => applies (all l) i end in
    let guards := memo (S last) (fun k => match k with O => fun _ _ => 0%Z
                                                     | S l => guard_bits net l (fun i j => e l j - e k i)%Z end) in
    let round b := memo (S last) (fun k => round_guarded (guards k) b (sizes k) (weights k) (biases k)) in
    let maps := round (precision A) in
    let ends := of_list (None, None) (hull c) in
    let bounded := memo (inputs net) (fun i => biases_known net && match ends i with (Some _, Some _) => true | _ =>
      false end) in
    let next k before :=
      memo (sizes (S k)) (fun i => biases_known net && forallb (fun p => before (fst p)) (weights (S k) i)) in
    {| depth := last; dimension := dim; width := sizes; weight := weights; bias := biases;
       relu := by_unit (fun k i => match kind k i with Relu => true | _ => false end);
       smooth := by_unit (fun k i => curve_of (kind k i));
       ranged := of_list (fun _ => false) (stages next last 0 bounded);
       box := memo (inputs net) (fun i => scale_interval (- e O i) (ends i));
       cut_by := cut (sizes 1%nat) (maps 1%nat); has_biases := biases_known net;
       norm_in := input_norm c; norm_out := output_norm c;
       bits := precision A; substitutes := ranges_by A == "linear"; by_zonotope := ranges_by A == "zonotope";
       chosen_defaults := its_defaults A; ask := asked; rounded := round; maps := maps |}.

  Definition rows_ascending (P : problem) : bool :=
    every (S (depth P)) (fun k => every (width P k) (fun i => ascending 0 (fan_in P k) (weight P k i))).

  Local Notation P := rescaled.
  Local Notation L := (length (layers net)).

  (** Only ReLU and the identity commute with a factor. *)
  Definition curves_unscaled : bool :=
    every L (fun k => let layer := layer_at net k in
      every (neurons layer) (fun i => if curve_of (applies layer i) then (exponent A (S k) i =? 0)%Z else true)).

  Lemma hidden_layer k : (k < L)%nat -> extended k = layer_at net k.
  Proof. unfold extended. now intros ->%Nat.ltb_lt. Qed.

  Lemma output_layer : extended L =
    Build_layer (length (outputs c)) (fun i => exact_row (nth i (outputs c) [])) (fun _ => Exact 0) (fun _ => Identity).
  Proof. unfold extended. now rewrite Nat.ltb_irrefl. Qed.

  Lemma output_width : width P (depth P) = length (outputs c).
  Proof. cbn. unfold memo. now rewrite output_layer. Qed.

  Lemma rescaled_well_formed : true_answers asked -> (16 <= precision A)%Z -> rows_ascending P = true -> well_formed P.
  Proof.
    intros True B Asc. split; [easy|easy| |easy| |easy|..].
    - intros b k i Hb _. now apply round_layer_rounds.
    - intros k i [? ?]. unfold rows_ascending in Asc. rewrite every_true in Asc.
      now apply (proj1 (every_true _ _) (Asc k ltac:(lia))).
    - intros i. cbn. unfold memo. now rewrite output_layer.
    - intros [|k] i f; [easy|]. cbn. unfold memo. intros E. split; [now destruct (applies _ _)|split; [easy|]].
      intros [= ->]. now rewrite output_layer in E.
    - intros k i. cbn [ranged rescaled has_biases]. unfold of_list at 1. rewrite stages_nth.
      destruct (k <=? _)%nat; [|easy]. destruct k; now intros []%andb_true_iff.
    - intros k i p. cbn [ranged rescaled]. unfold of_list. rewrite !stages_nth.
      destruct (Nat.leb_spec (S k) (S L)); [|easy]. rewrite (proj2 (Nat.leb_le k _)) by lia.
      intros [_ F]%andb_true_iff I. exact (proj1 (forallb_forall _ _) F p I).
    - intros i [_ E]%andb_true_iff. cbn. unfold memo, interval in *. destruct (of_list _ _ i) as [[l|] [h|]]; try easy.
      now do 2 eexists.
  Qed.

  Definition scaled_input (x : vector) : vector := fun i => x i * power (- exponent A 0 i).

  Definition scaled_biases (b : nat -> vector) (k : nat) : vector :=
    fun i => match k with O => 0 | S l => if (l <? L)%nat then b l i * power (- exponent A k i) else 0 end.

  Hypotheses (WF : well_formed P) (Unscaled : curves_unscaled = true).

  Lemma curve_unscaled k i f : (k < L)%nat -> (i < neurons (layer_at net k))%nat -> applies (layer_at net k) i = Smooth f ->
    power (- exponent A (S k) i) = 1.
  Proof.
    intros Hk Hi E. pose proof (proj1 (every_true _ _) (proj1 (every_true _ _) Unscaled k Hk) i Hi) as U. cbv beta in U.
    rewrite E in U. now apply Z.eqb_eq in U as ->.
  Qed.

  Section Run.
    Variables (b : nat -> vector) (x : vector).
    Let z := values P (scaled_biases b) (scaled_input x).
    Let follows k := forall i, (i < width P k)%nat -> activate P k i (z k i) = run net b x k i * power (- exponent A k i).

    Lemma scaled_sum k i : (k <= L)%nat -> (i < width P (S k))%nat -> follows k ->
      z (S k) i = wdot (incoming (extended k) i) (run net b x k)
                  * power (- if (k =? L)%nat then for_outputs A else exponent A (S k) i) + scaled_biases b (S k) i.
    Proof.
      intros Hk Hi F. unfold z. cbn [values]. f_equal. rewrite <- (scale_row_real (exponent A k)).
      rewrite (weight_ext P (S k) i _ (fun j => run net b x k j * power (- exponent A k j)) WF); [|split; [simpl; lia|easy]|exact F].
      cbn [weight rescaled]. unfold memo. now rewrite (proj2 (Nat.eqb_neq k (S L))) by lia.
    Qed.

    Lemma scaled_hidden k i : (k < L)%nat -> (i < width P (S k))%nat -> follows k ->
      z (S k) i = (wdot (incoming (layer_at net k) i) (run net b x k) + b k i) * power (- exponent A (S k) i).
    Proof.
      intros Hk Hi F. rewrite scaled_sum, hidden_layer by (easy || lia). unfold scaled_biases.
      rewrite (proj2 (Nat.ltb_lt k L)), (proj2 (Nat.eqb_neq k L)) by lia. lra.
    Qed.

    Lemma scaled_run k : (k <= L)%nat -> follows k.
    Proof.
      induction k; intros Hk i Hi; [easy|]. rewrite scaled_hidden by auto with arith. unfold activate.
      cbn [relu smooth width rescaled run] in *. unfold memo in *. rewrite hidden_layer in * by lia.
      rewrite (proj2 (Nat.ltb_lt _ _) Hi). destruct (applies _ _) eqn:E; simpl; [easy| |].
      - pose proof (power_pos (- exponent A (S k) i)). cases; nra.
      - now rewrite (curve_unscaled _ _ _ Hk Hi E), !Rmult_1_r.
    Qed.

    Lemma scaled_outputs i : (i < length (outputs c))%nat ->
      z (depth P) i = apply (outputs c) (evaluate net b x) i * power (- for_outputs A).
    Proof.
      rewrite <- output_width. intros Hi. change (depth P) with (S L). rewrite scaled_sum by auto using scaled_run.
      unfold scaled_biases. rewrite output_layer, Nat.ltb_irrefl, Nat.eqb_refl. cbn [incoming]. rewrite exact_row_real.
      apply Rplus_0_r.
    Qed.

    (** A region contains only points at which its smooth units are regular. *)
    Lemma contained_defined X : contains P X z -> defined net b x.
    Proof.
      intros C k i f layer Hi E. unfold layer in *. clear layer. destruct (Nat.lt_ge_cases k L) as [Hk|].
      2: { unfold layer_at in Hi. now rewrite nth_overflow in Hi. }
      assert (W : (i < width P (S k))%nat) by (cbn; unfold memo; now rewrite hidden_layer).
      destruct (C (S k) i) as [Ph _]; [split; [simpl; lia|easy]|]. unfold phase_fits in Ph. cbn [smooth rescaled] in Ph.
      unfold memo in Ph. rewrite hidden_layer, E in Ph by easy. destruct Ph as [[D _] _].
      now rewrite scaled_hidden, (curve_unscaled _ _ _ Hk Hi E), Rmult_1_r in D by auto using scaled_run with arith.
    Qed.

    Lemma scaled_point : possible_biases net b -> in_box (hull c) x ->
      (forall B, cut_by P = Some B -> (forall i, (i < inputs net)%nat -> ranged P 0 i = true) /\
         exists centre, about (bits P) (inputs net) (width P 1) (maps P 1) B centre (scaled_input x)) -> point P z.
    Proof.
      intros B W Ball. split; [intros i _; apply scale_within, W|exact Ball|].
      intros k i [Hk _] Known. change (depth P) with (S L) in Hk. unfold z. cbn [values]. f_equal.
      unfold scaled_biases. cbn [bias rescaled]. unfold memo. rewrite scale_weight_real. destruct (Nat.ltb_spec k L).
      - now rewrite hidden_layer, (proj2 (Nat.eqb_neq _ (S L))), (B Known) by lia.
      - replace k with L by lia. rewrite output_layer. cbn [offset real_value]. rewrite Q2R_zero. lra.
    Qed.
  End Run.

  Lemma scaled_tangent t i :
    input_tangent P (fun j => t j * power (- for_directions A)) i = dot (T i) t * power (- exponent A 0 i).
  Proof. rewrite <- exact_row_real. apply (scale_row_real (fun _ => for_directions A)). Qed.
End Rescale.
