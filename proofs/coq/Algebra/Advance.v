(** One step of the layer-by-layer leaf: it reads the step, and checks it by the rule of its kind. *)

From Lip Require Export Algebra.Steps.
From Lip Require Import Frequencies.PeriodicStep Frequencies.SpectralStep.

(** A layer's form: between its units, or on a torus. *)
Inductive layer_form := Plain (e : ellipsoid) | OnTorus (p : periodic_form).

Definition of_units (f : layer_form) : ellipsoid :=
  match f with Plain e => e | OnTorus p => Dense (between_units p) end.

Definition outlines (n : nat) (f : layer_form) (scale : R) (w : vector) : Prop :=
  match f with Plain e => encloses n e scale w | OnTorus p => encloses_periodic n p scale w end.

Lemma outlines_units n f scale w : outlines n f scale w -> encloses n (of_units f) scale w.
Proof. destruct f; [easy|apply encloses_units]. Qed.

(** H + Hᵀ, for the lower triangle H that [next_triangle] read. *)
Definition symmetrised (n : nat) (u : triangle) : matrix :=
  let lower := lower_triangle u in memo n (fun i => memo n (fun j => lower i j + lower j i)%Z).

Lemma symmetrised_symmetric n u : is_symmetric n (symmetrised n u).
Proof. intros i j _ _. apply Z.add_comm. Qed.

(** What crossing a link gives: the next form, a multiplier for each unit that it leaves, and the sealed matrices
    left. Where the step has no multiplier, the old form's diagonal serves. *)
Definition crossed := (layer_form * (nat -> Z) * sealed)%type.

(** The form around [order] tangents, the links still [ahead] of it, the multipliers of the last link that was
    crossed, and the sealed matrices left. *)
Record progress := { order : nat; form : layer_form; scale : Q; ahead : list link; paid : nat -> Z; unused : sealed }.

Section Advance.
  Variables (b places factor_bits : Z).

  Definition dense_step (l : link) (e : ellipsoid) (numbers : json) (shift : Z) (hints : sealed) : result crossed :=
    let opened j := match e with Dense _ => b2z (undecided l j) | Diagonal _ => 0%Z end in
    let total := zsum (columns l) opened in
    do given <- read_numbers (Z.to_nat total) 0 numbers;
    require (Z.of_nat (rows l) + total <=? max_order)%Z else "a layer's block is too large";
    do (u, hints) <- next_triangle (rows l) hints;
    let after := symmetrised (rows l) u in
    let multipliers :=
      memo (columns l) (fun j => if is_zero (opened j) then Z.max 0 (matrix_of e j j)
        else given (Z.to_nat (zsum j opened))) in
    let block := match e with
                 | Diagonal d => plain_block b l d shift after
                 | Dense m => full_block b l m multipliers shift after
                 end in
    do hints <- require_psd factor_bits block hints;
    Ok (Plain (Dense after), multipliers, hints).

  (** A form as a stencil, for the layout before the grid's link. *)
  Definition on_grid (n : nat) (f : layer_form) (g : grid) : result full :=
    match f with
    | OnTorus p => regrouped n p (on g) (before g)
    | Plain (Diagonal d) => spread_out (on g) (before g) d
    | Plain (Dense _) => Rejected "a periodic step needs a diagonal form"
    end.

  Definition cross (kind : string) (l : link) (f : layer_form) (step : json) (shift : Z) (hints : sealed) :
    result crossed :=
    let numbers := field step "numbers" in
    if kind == "dense" then dense_step l (of_units f) numbers shift hints
    else if kind == "periodic" then
      do g <- read_grid (rows l) (columns l) (weights l) step;
      do G <- on_grid (columns l) f g;
      do (next, multipliers, hints) <- periodic_step b factor_bits l g (of_units f) G numbers shift hints;
      Ok (OnTorus next, fun j => multipliers (channel (before g) j), hints)
    else match f with
         | Plain (Diagonal d) =>
             if kind == "sparse" then
               do p <- read_numbers (rows l) 1 numbers;
               Ok (Plain (Diagonal (sparse_step b l d p shift)), d, hints)
             else
               require kind == "spectral" else "the kind of a step is unknown";
               do g <- read_grid (rows l) (columns l) (weights l) step;
               do entries <- read_numbers (channels (after g)) 0 numbers;
               do hints <- spectral_step b factor_bits l g d entries shift hints;
               Ok (Plain (Diagonal (fun i => entries (channel (after g) i))), d, hints)
         | _ => Rejected "this step needs a diagonal form"
         end.

  Definition diagonal_step (n : nat) (f : layer_form) (numbers : json) (shift : Z) (hints : sealed) :
    result ((nat -> Z) * sealed) :=
    match f with
    | Plain (Diagonal _) => Rejected "the form is diagonal already"
    | Plain (Dense m) =>
        do d <- read_numbers n 0 numbers;
        do hints <- require_psd factor_bits
          (triangle_of n (fun i j => Z.shiftl (diagonal d i j) shift - m i j)%Z) hints;
        Ok (d, hints)
    | OnTorus p =>
        do d <- read_numbers (channels (laid p)) 0 numbers;
        do hints <- flattened factor_bits p d shift hints;
        Ok (fun j => d (channel (laid p) j), hints)
    end.

  Definition power (e : Z) : Q := inject_Z (Z.shiftl 1 e).

  Definition advance (now : progress) (step : json) : result progress :=
    do kind <- text (field step "kind");
    let more := if (kind == "periodic") || (kind == "spectral") then ["torus"; "before"; "after"]%string else [] in
    do _ <- record step ("kind" :: "numbers" :: "shift" :: more)%string [];
    do shift <- integer 0 (8 * max_bits) (field step "shift");
    let shifted := (scale now * power shift)%Q in
    if kind == "diagonal" then
      do (d, hints) <- diagonal_step (order now) (form now) (field step "numbers") shift (unused now);
      Ok {| order := order now; form := Plain (Diagonal d); scale := shifted; ahead := ahead now; paid := paid now;
            unused := hints |}
    else
      match ahead now with
      | [] => Rejected "a step goes beyond the last layer"
      | l :: rest =>
          do (next, multipliers, hints) <- cross kind l (form now) step shift (unused now);
          let scale := Qred (shifted * (1 + fixed_point 1 (b / 2)) * fixed_point 1 (places + places)) in
          Ok {| order := rows l; form := next; scale := scale; ahead := rest; paid := multipliers; unused := hints |}
      end.

  Fixpoint advance_all (now : progress) (steps : list json) : result progress :=
    match steps with [] => Ok now | step :: steps => do next <- advance now step; advance_all next steps end.

  Hypotheses (Hb : (0 <= b)%Z) (Places : (0 <= places)%Z).

  Lemma dense_dominated l e numbers shift hints next multipliers rest :
    fits (rows l) (columns l) (map_row l) -> is_symmetric (columns l) (matrix_of e) -> (0 <= shift)%Z ->
    dense_step l e numbers shift hints = Ok (next, multipliers, rest) ->
      exists m, next = Plain (Dense m) /\ dominated b l e shift (Dense m).
  Proof using.
    intros Fits Same Shift H. step H as given Given. step H as _. step H as [u ?] _. step H as ? Psd.
    injection H as <- _ _.
    eexists. split; [easy|]. pose proof (read_numbers_ok _ _ _ _ Given). pose proof (symmetrised_symmetric (rows l) u).
    destruct e; revert Psd; [apply plain_dominated|apply full_dominated]; auto. intros j. unfold memo.
    destruct is_zero; auto. lia.
  Qed.

  Lemma on_grid_sound n f g G scale w : faithful n (before g) -> on_grid n f g = Ok G -> outlines n f scale w ->
    encloses_periodic n {| form_torus := on g; laid := before g; kernel := G |} scale w.
  Proof using. destruct f as [[]|]; [apply spread_out_sound|easy|apply regrouped_sound]. Qed.

  (** A step on a torus keeps the rows of the units that are not live, and so gives them other tangents. *)
  Theorem cross_sound kind l f step shift hints next multipliers rest scale w w' : (0 <= shift)%Z ->
    cross kind l f step shift hints = Ok (next, multipliers, rest) -> outlines (columns l) f scale w ->
      crosses places l w w' ->
    exists w'', agree l w' w'' /\ outlines (rows l) next (grown b places shift scale) w''.
  Proof.
    intros Shift H Old Crosses. pose proof (outlines_units _ _ _ _ Old) as Enc. pose proof (proj1 Crosses) as Fits.
    assert (Dominated : forall e, dominated b l (of_units f) shift e ->
                        exists w'', agree l w' w'' /\ outlines (rows l) (Plain e) (grown b places shift scale) w'').
    { intros e D. exists w'. split; [easy|]. now apply (crossing b l (of_units f) Hb places shift e _ w). }
    unfold cross in H. destruct (kind == "dense"); [|destruct (kind == "periodic")].
    - apply dense_dominated in H as (m & -> & ?); auto. apply Enc.
    - step H as g Grid%read_grid_describes. step H as G Laid. step H as [[p ?] ?] Step. injection H as <- _ _.
      apply (periodic_crossing _ _ _ _ _ _ _ _ _ _ _ _ _ _ w _ Hb Places Shift Grid Step Enc); [|easy].
      apply (on_grid_sound _ f); easy || apply Grid.
    - destruct f as [[d|]|]; try easy. destruct (kind == "sparse").
      + step H as p Given. injection H as <- _ _. apply Dominated, sparse_dominated; try easy.
        intros i. pose proof (read_numbers_ok _ _ _ _ Given i). lia.
      + step H as _. step H as g Grid%read_grid_describes. step H as entries _. step H as ? Step. injection H as <- _ _.
        apply Dominated. revert Step. now apply spectral_dominated.
  Qed.

  Theorem diagonal_step_sound n f numbers shift hints d rest scale w : (0 <= shift)%Z ->
    diagonal_step n f numbers shift hints = Ok (d, rest) -> outlines n f scale w ->
      encloses n (Diagonal d) (scale * two shift) w.
  Proof using.
    intros Shift H. destruct f as [[|m]|p]; [easy|..]; step H as entries _; step H as ? Psd; injection H as <- _;
      [|now apply (flattened_sound _ _ _ _ _ _ _ _ _ Psd)].
    intros [Pos Same Enc]. pose proof (two_pos _ Shift). split; [nra|intros i j _ _; apply diagonal_symmetric|].
    intros g.
    apply require_psd_quadratic with (x := g) in
    Psd; [|intros i j I J; rewrite diagonal_symmetric; f_equal; now apply Same].
    rewrite quadratic_minus, quadratic_shiftl in Psd by easy. specialize (Enc g). cbn [matrix_of] in *. nra.
  Qed.

  Lemma power_real e : (0 <= e)%Z -> Q2R (power e) = two e.
  Proof using. intros. unfold power. autorewrite with real. lra. Qed.

  Lemma grown_real s shift : (0 <= shift)%Z ->
    Q2R (Qred (s * power shift * (1 + fixed_point 1 (b / 2)) * fixed_point 1 (places + places)))
      = grown b places shift (Q2R s).
  Proof.
    intros. rewrite Q2R_red, !Q2R_mult, Q2R_plus, power_real, Q2R_one by easy.
    rewrite !fixed_point_real, two_plus by (try apply Z.div_pos; lia). unfold grown, Rdiv. now rewrite !Rmult_1_l.
  Qed.

  (** The form is around tangents that the links ahead take to the n values [goal]. *)
  Definition on_course (n : nat) (goal : vector) (now : progress) : Prop :=
    exists w, outlines (order now) (form now) (Q2R (scale now)) w /\ leads places (ahead now) (order now) w n goal.

  Lemma advance_sound n goal now step next : on_course n goal now -> advance now step = Ok next ->
    on_course n goal next.
  Proof.
    intros (w & Enc & Leads) H. step H as kind _. step H as ? _. step H as shift [Shift _]%integer_ok.
    cbv zeta in H. destruct (kind == "diagonal").
    - step H as [d ?] Step. injection H as <-. exists w. split; [|easy]. cbn [order form scale].
      rewrite Q2R_mult, power_real by easy. now apply (diagonal_step_sound _ _ _ _ _ _ _ _ _ Shift Step).
    - destruct (ahead now) as [|l rest]; [easy|]. destruct Leads as (Order & w' & Crosses & Leads).
      rewrite Order in Enc.
      step H as [[f ?] ?] Step. destruct (cross_sound _ _ _ _ _ _ _ _ _ _ _ _ Shift Step Enc Crosses) as
        (w'' & ?%Leads & ?).
      apply (f_equal (fun r => match r with Ok p => p | _ => next end)) in H as <-. exists w''. split; [|easy].
      cbn [order form scale]. now rewrite grown_real.
  Qed.

  Lemma advance_all_sound n goal steps : forall now last,
    on_course n goal now -> advance_all now steps = Ok last -> on_course n goal last.
  Proof.
    induction steps; simpl; intros now last Course H; [congruence|]. step H as next E. eauto using advance_sound.
  Qed.
End Advance.
