(** From a network and a claim to the rescaled problem: the counterpart of problem.py's constructor. *)

From Lip Require Export Claims.Directions Rules.Points.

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

Definition scale_row (before : nat -> Z) (after : Z) (r : row) : row :=
  map (fun p => (fst p, scale (before (fst p) - after) (snd p))) r.

Lemma scale_row_real before after r v :
  dot (scale_row before after r) (fun j => v j * power (- before j)) = dot r v * power (- after).
Proof.
  induction r as [|[j q] r IH]; simpl; [lra|]. fold (scale_row before after r). rewrite IH, scale_real, power_minus.
  transitivity (Q2R q * v j * power (- after) * (power (before j) * power (- before j)) + dot r v * power (- after));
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
Record arithmetic := { precision : Z; linear_ranges : bool; exponent : nat -> nat -> Z; for_outputs : Z;
  for_directions : Z }.

Definition read_arithmetic (net : network) (v : json) : result arithmetic :=
  let sizes := of_list O (inputs net :: map (@length _) (layers net)) in
  let n := S (length (layers net)) in
  let start := of_list O (stages (fun k s => s + sizes k)%nat n 0 O) in
  let read := integer (-4096) 4096 in
  do _ <- record v ["bits"; "ranges"; "units"; "directions"; "outputs"]%string ["defaults"]%string;
  do _ <- if_present v "defaults" (integer 1 1);
  do b <- integer 16 4096 (field v "bits");
  do ranges <- text (field v "ranges");
  require (ranges == "linear") || (ranges == "interval") else "ranges are linear or interval";
  do units <- sequence_of (start n) (field v "units");
  do units <- each read units;
  do out <- read (field v "outputs");
  do dir <- read (field v "directions");
  let units := of_list 0%Z units in
  Ok (Build_arithmetic b (ranges == "linear") (fun k i => units (start k + i)%nat) out dir).

Lemma read_precision net v A : read_arithmetic net v = Ok A -> (16 <= precision A)%Z.
Proof.
  intros H. do 2 step H as _ _. step H as b ?%integer_ok. step H as ? _. step H as _. do 4 step H as ? _.
  injection H as <-. easy.
Qed.

Section Rescale.
  Variables (net : network) (c : claim) (A : arithmetic) (dim : nat) (T : nat -> row).

  Definition all_layers : list (list neuron) := layers net ++ [map (fun r => Build_neuron r 0 false) (outputs c)].

  Definition rescaled : problem :=
    let all := all_layers in
    let last := S (length (layers net)) in
    let sizes := memo (S last) (fun k => match k with O => inputs net | S k => length (nth k all []) end) in
    let neurons := memo last (fun k => of_list (Build_neuron [] 0 false) (nth k all [])) in
    let by_unit {B} (f : nat -> nat -> B) := memo (S last) (fun k => memo (sizes k) (f k)) in
    let e k i := if (k =? last)%nat then for_outputs A else exponent A k i in
    let weights := by_unit (fun k i => match k with
                                       | O => scale_row (fun _ => for_directions A) (e k i) (T i)
                                       | S l => scale_row (e l) (e k i) (incoming (neurons l i))
                                       end) in
    let biases := by_unit (fun k i => match k with O => 0%Q | S l => scale (- e k i) (offset (neurons l i)) end) in
    let ends := of_list (None, None) (hull c) in
    let bounded := memo (inputs net) (fun i => biases_known net && match ends i with (Some _, Some _) => true | _ =>
      false end) in
    let next k before :=
      memo (sizes (S k)) (fun i => biases_known net && forallb (fun p => before (fst p)) (weights (S k) i)) in
    {| depth := last; dimension := dim; width := sizes; weight := weights; bias := biases;
       relu := by_unit (fun k i => match k with O => false | S l => rectifies (neurons l i) end);
       ranged := of_list (fun _ => false) (stages next last 0 bounded);
       box := memo (inputs net) (fun i => scale_interval (- e O i) (ends i));
       has_biases := biases_known net; norm_in := input_norm c; norm_out := output_norm c;
       bits := precision A; substitutes := linear_ranges A;
       maps := memo (S last) (fun k => round_layer (precision A) (sizes k) (weights k) (biases k)) |}.

  Definition rows_ascending (P : problem) : bool :=
    every (S (depth P)) (fun k => every (width P k) (fun i => ascending 0 (fan_in P k) (weight P k i))).

  Local Notation P := rescaled.
  Local Notation L := (length (layers net)).

  Lemma hidden_layer k : (k < L)%nat -> nth k all_layers [] = nth k (layers net) [].
  Proof. apply app_nth1. Qed.

  Lemma output_neuron i :
    nth i (nth L all_layers []) (Build_neuron [] 0 false) = Build_neuron (nth i (outputs c) []) 0 false.
  Proof. unfold all_layers. rewrite nth_middle. apply (map_nth (fun r => Build_neuron r 0 false)). Qed.

  Lemma output_width : width P (depth P) = length (outputs c).
  Proof. cbn. unfold memo, all_layers. now rewrite nth_middle, map_length. Qed.

  Lemma rescaled_well_formed : (16 <= precision A)%Z -> rows_ascending P = true -> well_formed P.
  Proof.
    intros B Asc. split; try easy.
    - intros k i [? ?]. unfold rows_ascending in Asc. rewrite every_true in Asc.
      now apply (proj1 (every_true _ _) (Asc k ltac:(lia))).
    - intros i. cbn. unfold memo, of_list. now rewrite output_neuron.
    - intros k i. cbn [ranged rescaled has_biases]. unfold of_list at 1. rewrite stages_nth.
      destruct (k <=? _)%nat; [|easy]. destruct k; now intros []%andb_true_iff.
    - intros k i p. cbn [ranged rescaled]. unfold of_list at 1 4. rewrite !stages_nth.
      destruct (Nat.leb_spec (S k) (S L)); [|easy]. rewrite (proj2 (Nat.leb_le k _)) by lia.
      intros [_ F]%andb_true_iff I. exact (proj1 (forallb_forall _ _) F p I).
    - intros i [_ E]%andb_true_iff. cbn. unfold memo, interval in *. destruct (of_list _ _ i) as [[l|] [h|]]; try easy.
      now do 2 eexists.
  Qed.

  Definition scaled_input (x : vector) : vector := fun i => x i * power (- exponent A 0 i).

  Definition scaled_biases (b : nat -> vector) (k : nat) : vector :=
    fun i => match k with O => 0 | S l => if (l <? L)%nat then b l i * power (- exponent A k i) else 0 end.

  Lemma scaled_run b x k : (k <= L)%nat ->
    (fun i => activate P k i (values P (scaled_biases b) (scaled_input x) k i)) = fun i =>
      run net b x k i * power (- exponent A k i).
  Proof.
    induction k; intros Hk; [easy|]. extensionality i. cbn [values run]. rewrite IHk by lia.
    unfold activate, scaled_biases.
    cbn [relu weight rescaled]. unfold memo, of_list. rewrite hidden_layer by lia. fold (neuron_at net k i).
    rewrite (proj2 (Nat.ltb_lt k L)), !(proj2 (Nat.eqb_neq _ (S L))) by lia.
    rewrite (scale_row_real (fun j => exponent A k j)), <- Rmult_plus_distr_r. destruct (rectifies _); [|easy].
    pose proof (power_pos (- exponent A (S k) i)). cases; nra.
  Qed.

  Lemma scaled_outputs b x i :
    values P (scaled_biases b) (scaled_input x) (depth P) i
      = apply (outputs c) (evaluate net b x) i * power (- for_outputs A).
  Proof.
    change (depth P) with (S L). cbn [values]. rewrite scaled_run by easy. unfold scaled_biases. cbn [weight rescaled].
    unfold memo, of_list. rewrite output_neuron, Nat.ltb_irrefl, Nat.eqb_refl, (proj2 (Nat.eqb_neq L (S L))) by lia.
    rewrite (scale_row_real (fun j => exponent A L j)). apply Rplus_0_r.
  Qed.

  Lemma scaled_point b p : possible_biases net b -> (forall i, (i < width P 0)%nat -> within (box P i) (p i)) ->
    point P (values P (scaled_biases b) p).
  Proof.
    intros B W. split; [easy|]. intros k i [Hk _] Known. change (depth P) with (S L) in Hk. cbn [values]. f_equal.
    unfold scaled_biases. cbn [bias rescaled]. unfold memo, of_list. rewrite scale_real. destruct (Nat.ltb_spec k L).
    - now rewrite hidden_layer, (proj2 (Nat.eqb_neq _ (S L))), (B Known) by lia.
    - replace k with L by lia. rewrite output_neuron. cbn [offset]. rewrite Q2R_zero. lra.
  Qed.

  Lemma scaled_tangent t i :
    input_tangent P (fun j => t j * power (- for_directions A)) i = dot (T i) t * power (- exponent A 0 i).
  Proof. apply (scale_row_real (fun _ => for_directions A)). Qed.
End Rescale.
