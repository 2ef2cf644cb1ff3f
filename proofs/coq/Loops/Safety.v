(** The checker for closed loops in discrete time, and its theorem: the counterpart of loops/theorem.py. *)

From Lip Require Claims.Directions Curves.Smooth Loops.Plants.
From Lip Require Export Loops.Coverings.

Section Halves.
  Variables (A : answers) (net : network) (c : loop_claim) (V : nat -> row).
  Let P := loop_plant c.
  Let n := states P.
  Let sensed := length (results (observations P)).

  Definition read_tubes (v : json) : result tubes :=
    do _ <- record v ["bits"; "symbols"; "substeps"]%string [];
    do b <- integer 16 160 (field v "bits");
    do symbols <- integer (2 * Z.of_nat n) 1024 (field v "symbols");
    do _ <- integer 1 256 (field v "substeps");
    do stages <- stages_of net b 0 sensed (layers net);
    let rounded rows := Rounding.round_layer b n (fun i => exact_row (rows i)) (fun _ => Exact 0) in
    Ok (Build_tubes b (Z.to_nat symbols) stages (rounded (fun i => nth i (loop_weighting c) [])) (rounded V)).

  (** One half of the proof: a tree over the [roots], each of whose cells must pass the [test]. *)
  Definition check_half (roots : tubes -> list ends) (test : tubes -> ends -> result unit) (v : json) : result tubes :=
    do _ <- record v ["arithmetic"; "tree"]%string [];
    do T <- read_tubes (field v "arithmetic");
    do tree <- Reading.list_of (integer (-1) (Z.of_nat n - 1)) (field v "tree");
    do all <- divided (map (fun a => if (a <? 0)%Z then None else Some (Z.to_nat a)) tree) (roots T) [] [];
    let cell := of_list (cube T) all in
    do _ <- each (parallel (length all) (fun i => test T (cell i))) (seq 0 (length all));
    Ok T.

  Definition well_shaped : bool :=
    biases_known net && (0 <? n)%nat && (0 <? stride_length c)%nat && (0 <? length (rounding c))%nat
    && (sensed =? inputs net)%nat && (outputs_of sensed (layers net) =? controls P)%nat
      && (length (results (law P)) =? n)%nat
    && every n (fun i => ascending 0 n (nth i (loop_weighting c) []) && ascending 0 n (V i))
    && forallb (fun box => length box =? n)%nat (start c)
    && forallb (fun a => forallb (Qle_bool 0) (snd a)) (rounding c)
    && match rate c with Some r => Qle_bool 0 r && negb (Qle_bool 1 r) | None => true end.

  Definition start_cell (T : tubes) (box : finite_box) : ends := (lower_ends (places T) box, upper_ends (places T) box).

  Definition check_proof (proof : json) : result unit :=
    require well_shaped else "the claim about the loop is malformed";
    do _ <- record proof ["approach"; "core"]%string [];
    do _ <- check_half (fun T => [cube T]) (settle A c) (field proof "core");
    do _ <- check_half (fun T => map (start_cell T) (start c))
      (fun T cell => approach A c T (steps c) (from_cell c T cell))
                       (field proof "approach");
    Ok tt.

  Hypothesis True : true_answers A.
  Hypothesis Inverse : forall d i, (i < n)%nat -> dot (V i) (apply (loop_weighting c) d) = d i.

  Lemma check_half_sound roots test v T : well_shaped = true -> check_half roots test v = Ok T ->
    fitting A c T net V /\ exists tree all, divided tree (roots T) [] [] = Ok all /\ forall cell, In cell all ->
      test T cell = Ok tt.
  Proof.
    intros Shape H. step H as [] _. step H as tubes Read. step H as tree _. step H as all Tree. step H as outcomes All.
    injection H as ->. split.
    - unfold well_shaped in Shape. rewrite !andb_true_iff, !Nat.eqb_eq, every_true in Shape.
      step Read as [] _. step Read as b ?%integer_ok. step Read as symbols _. step Read as substeps _.
      step Read as stages ?.
      injection Read as <-. split; cbn [places controller inward outward]; try easy; intros i I;
        (split; [unfold exact_row; rewrite ascending_map|apply Rounding.round_layer_rounds; lia]);
        now apply Shape, andb_prop in I.
    - do 2 eexists. split; [apply Tree|]. intros cell (i & I%Nat.ltb_lt & <-)%(In_nth _ _ (cube T)).
      apply (Evaluation.each_nth _ _ _ tt i) in All. rewrite I in All. now destruct (nth i outcomes tt).
  Qed.

  Theorem check_proof_sound proof : check_proof proof = Ok tt -> loop_holds net c.
  Proof.
    intros H. step H as Shape. step H as [] _. step H as T (Fit & tree & all & Tree & Core)%check_half_sound; [|easy].
    step H as T' (Fit' & tree' & all' & Tree' & Approach)%check_half_sound; [|easy]. clear H.
    unfold well_shaped in Shape. rewrite !andb_true_iff, !Nat.ltb_lt, !forallb_forall in Shape.
    destruct Shape as [[[[[[[[[[Biases _] Stride] _] _] _] _] _] Starts] Bounds] Rate].
    assert (Return : forall d x s, runs c net d x -> in_ellipsoid c (x s) ->
      in_ellipsoid c (x (s + stride_length c)%nat) /\
              forall r, (r < stride_length c + settling c)%nat ->
                is_safe c net (d (s + r)%nat) (x (s + r)%nat) /\ ((settling c <= r)%nat -> is_near c (x (s + r)%nat))).
    { intros d x s Runs Inside. destruct (some_leaf c T _ _ _ (cube T) (own c (x s)) Tree) as (cell & Passes%Core & In);
        [now left|now apply (in_cube_cell _ _ _ _ _ Fit)|].
      apply (settle_returns _ _ _ _ _ Fit cell (fun t => d (s + t)%nat) (fun t => x (s + t)%nat));
        [easy| |now rewrite Nat.add_0_r].
      intros t. rewrite Nat.add_succ_r. apply Runs. }
    do 2 (split; [easy|]). split.
    - intros d x0 x Start Allowed. assert (Runs : runs c net d x) by now split.
      assert (exists s, (0 <= s <= 0 + steps c)%nat /\ in_ellipsoid c (x s) /\ forall r, (0 <= r < s)%nat ->
        is_safe c net (d r) (x r))
        as (s & Soon & Arrived & Before).
      { destruct Start as [|(box & Listed & Inside)]; [exists O; split; [lia|split; [easy|lia]]|].
        destruct (some_leaf c T' _ _ _ (start_cell T' box) x0 Tree') as (cell & Passes%Approach & In);
          [now apply in_map| |].
        - intros j J. apply ends_around; [destruct Fit'; lia|easy|]. apply Starts, Nat.eqb_eq in Listed.
          now rewrite Listed.
        - apply (approach_sound _ _ _ _ _ Fit' d x _ Runs _ O Passes), from_cell_covers, In. }
      assert (Again : forall k, in_ellipsoid c (x (s + k * stride_length c)%nat)).
      { induction k; [now rewrite Nat.add_0_r|]. rewrite Nat.mul_succ_l, Nat.add_assoc. now apply (Return d). }
      assert (Late : forall t wait, (wait <= settling c)%nat -> (s + wait <= t)%nat ->
                     is_safe c net (d t) (x t) /\ (wait = settling c -> is_near c (x t))).
      { intros t wait ? ?. pose proof (Nat.div_mod (t - s - wait) (stride_length c) ltac:(lia)) as Parts.
        pose proof (Nat.mod_upper_bound (t - s - wait) (stride_length c) ltac:(lia)).
        set (k := (_ / _)%nat) in *. set (r := (_ mod _)%nat) in *. clearbody k r.
        replace t with (s + k * stride_length c + (r + wait))%nat by lia.
        destruct (proj2 (Return d x _ Runs (Again k)) (r + wait)%nat) as [? Near]; [lia|]. split; [easy|]. intros.
        apply Near. lia. }
      split; [|split].
      + intros t. destruct (Nat.lt_ge_cases t s); [apply Before|apply (Late t O)]; lia.
      + exists s. split; [lia|easy].
      + intros t i ?. apply (Late t (settling c)); lia.
    - intros r Claimed. rewrite Claimed in Rate.
      destruct (qle_spec 0 r) as [Sign|], (qle_spec 1 r) as [|Small]; try easy.
      autorewrite with real in Sign, Small. split; [lra|]. intros d x y Calm X Y.
      assert (Runs : forall x, runs c net d (trajectory net P d x)).
      { intros z t. destruct (Calm t) as [? Zero]. split; [split; [easy|]|easy]. intros box bounds i Listed%Bounds _ _.
        rewrite Zero, Rabs_R0, <- Q2R_zero. rewrite forallb_forall in Listed.
        destruct (nth_in_or_default i bounds 0%Q) as [Q%Listed| ->]; [now apply Qle_Rle, Qle_bool_iff|lra]. }
      apply (divided_covers (contracts_on c T (fun x => trajectory net P d x (stride_length c)) (Q2R r))) in
      Tree as [Whole%Forall_inv _].
      + apply Whole; now apply (in_cube_cell _ _ _ _ _ Fit).
      + now apply halves_contract.
      + apply Forall_forall. intros cell Passes%Core z z'.
        apply (settle_contracts _ _ _ _ _ Fit cell r d _ _ Passes Claimed (Runs z) (Runs z')).
  Qed.
End Halves.

(** As in [Main.check], the [digest] is only compared with the claim's, and any [hints] are sound. *)
Definition check_loop (digest : string) (net : network) (hints certificate : json) : result loop_claim :=
  do _ <- record certificate ["format"; "claim"; "proof"]%string [];
  do c <- Plants.read_loop digest net (field certificate "claim");
  do V <- Directions.unweighting (states (loop_plant c)) (fun _ => true) (loop_weighting c);
  do _ <- check_proof (Smooth.answers_for hints (Build_defaults 4 false)) net c V (field certificate "proof");
  Ok c.

Theorem check_loop_sound digest net hints certificate c : check_loop digest net hints certificate = Ok c ->
  loop_holds net c.
Proof.
  intros H. step H as [] _. step H as read _. step H as V Inverse. step H as [] Proof. injection H as <-. revert Proof.
  apply check_proof_sound; [apply Smooth.answers_for_true|]. intros d i I.
  now apply (Directions.unweighting_sound _ _ _ _ i Inverse).
Qed.
