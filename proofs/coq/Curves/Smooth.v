(** What a smooth activation answers: the counterpart of [Smooth] in activations.py. The answers are true for any
    hints. With the kernel's enclosures for hints, they are the kernel's, to the last bit. *)

From Lip Require Export Curves.Parabola Curves.Grid Curves.Hints.

Definition is_square (c : curve) : bool := match c with Square => true | _ => false end.

Record tables := { taylor_table : table; grid_points : Z -> option (bounds * bounds) }.

Definition tables_for (hints : json) (key : curve * Z) : option tables :=
  let (c, bits) := key in let v := table_hints hints c bits in let frequency := hinted_bounds (field v "frequency") in
  if negb (supported c) then None else
  with_some values <- spreader_of c bits 0 frequency (hinted_marks (field v "peaks"));
  with_some slopes <- spreader_of c bits 1 frequency (hinted_marks (field v "turns"));
  let (rows, points) := (hinted_cells (field v "cells"), hinted_points (field v "points")) in
  Some {| taylor_table := {| cells := cached (fun level => cached (cell_lines c bits rows level)); spread_values :=
    values; spread_slopes :=
    slopes |};
          grid_points := cached (point_bounds c bits points) |}.

Lemma tables_true hints c bits T : (0 <= bits)%Z -> tables_for hints (c, bits) = Some T ->
  supported c = true /\ true_table c bits (taylor_table T) /\ true_points c bits (grid_points T).
Proof.
  intros B. unfold tables_for. destruct (supported c) eqn:S; [|easy]. cbn [negb].
  destruct (spreader_of c bits 0 _ _) eqn:V; [|easy]. destruct (spreader_of c bits 1 _ _) eqn:D; [|easy]. intros [= <-].
  split; [easy|]. split; [split|]; cbn [taylor_table grid_points cells spread_values spread_slopes]; unfold cached.
  - now apply cell_lines_true.
  - revert V. apply spreader_true; auto.
  - revert D. apply spreader_true; auto.
  - now apply point_bounds_true.
Qed.

Definition slopes_for (hints : json) (key : curve * Z) : option bounds :=
  let (c, bits) := key in let more := mark_places bits in
  if negb (supported c) then None else
  with_some own <- outward more (slope_span (bits + more) c);
  match numbers_in (field (curve_hints hints c) "slopes") with
  | [least; most] => Some (joined own (qdown least bits, qup most bits))
  | _ => Some own
  end.

(** On a tiny interval, rounding may decide the slopes of the lines. So they are kept among the curve's. *)
Definition envelope_of (bits : Z) (E : polyline * bounds) : envelope :=
  let kept s := Z.min (snd (snd E)) (Z.max (fst (snd E)) s) in let tilts := bounding_slopes bits (fst E) in
  {| value_low := fst (extent (fst E)); value_high := snd (extent (fst E)); slope_low := fst (snd E);
     slope_high := snd (snd E); outline := polygon_of (fst E) (kept (fst tilts), kept (snd tilts)) |}.

Lemma envelope_of_true c bits E x : true_enclosure c bits E x -> defined_at c x /\
  in_envelope bits (envelope_of bits E) c x.
Proof. intros (D & [N V] & S). split; [easy|]. split; [apply V|apply S|now apply polygon_of_true]. Qed.

(** Each branch, on its part of the interval. *)
Definition values_on (c : curve) (bits l u : Z) : option bounds :=
  let on b :=
    let l := match starts b with Some k => Z.max l (Z.shiftl k bits) | None => l end in
    let u := match stops b with Some k => Z.min u (Z.shiftl k bits) | None => u end in
    if (u <? l)%Z then [] else [outward 32 (d0 (jet_on (bits + 32) (branch_formula b) (finer 32 (Between l u))))] in
  if supported c && allowed c l u then
    match all_some (flat_map on (branches c)) with Some (r :: rest) => Some (fold_right joined r rest) | _ => None end
  else None.

Lemma values_on_true c bits l u r x : (0 <= bits)%Z -> values_on c bits l u = Some r -> IZR l <= x * two bits <=
  IZR u ->
  in_bounds r (curve_value c x * two bits).
Proof.
  intros B H X. pose proof (two_pos bits B) as U. unfold values_on in H. destruct (_ && _) eqn:E; [|easy].
  apply andb_true_iff in E as [S A]. destruct (all_some _) as [found|] eqn:All; [|easy].
  destruct (attains_some c 0 x) as (_ & b & I & On & _).
  rewrite <- (proj2 (branch_agrees c b x S I On (allowed_defined c l u x _ S A U X))).
  set (l' := match starts b with Some k => Z.max l (Z.shiftl k bits) | None => l end).
  set (u' := match stops b with Some k => Z.min u (Z.shiftl k bits) | None => u end).
  assert (X' : spans bits (Between l' u') x).
  { destruct On. unfold l', u'.
    split; [destruct (starts b)|destruct (stops b)]; autorewrite with real;
      try apply Rmax_lub; try apply Rmin_glb; nra. }
  destruct (all_some_in _ (outward 32 (d0 (jet_on (bits + 32) (branch_formula b) (finer 32 (Between l' u'))))) _ All)
    as (part & Part & In').
  { apply in_flat_map. exists b. split; [easy|]. fold l' u'. destruct (Z.ltb_spec u' l') as [?%IZR_lt|]; [|now left].
    simpl in X'. lra. }
  eapply outward_true in Part; [|apply B|easy|apply (derivative_spans _ 0), finer_spans, X'; lia].
  destruct found as [|first rest]; [easy|]. injection H as <-. clear - Part In'. destruct In' as [->|I].
  - induction rest; [easy|]. apply in_joined. auto.
  - induction rest; [easy|]. apply in_joined. destruct I as [->|]; auto.
Qed.

Section Answers.
  Variables (prepared : curve * Z -> option tables) (slopes : curve * Z -> option bounds).

  Definition polylines_of (pieces : nat) (c : curve) (bits l u : Z) : option (polyline * polyline) :=
    if is_square c then option_map with_doubled (parabola bits (pieces - 1) l u) else
    with_some T <- prepared (c, bits);
    option_map (polylines c bits (taylor_table T)) (sampled c bits (taylor_table T) (pieces - 1) l u).

  Definition relaxed (chosen : defaults) (c : curve) (bits l u : Z) : option envelope :=
    let n := (pieces chosen - 1)%nat in
    if is_square c then option_map (envelope_of bits) (parabola bits n l u) else
    with_some T <- prepared (c, bits); let table := taylor_table T in
    if on_grid chosen && gridded c then on_the_grid bits (grid_points T) (spread_slopes table) n l u
    else with_some F <- sampled c bits table n l u; Some (envelope_of bits (enclosure c bits table F)).

  Definition answers_with (chosen : defaults) : answers :=
    {| all_slopes c bits := slopes (c, bits);
       relax := relaxed chosen;
       fitted_lines c bits l u :=
         if is_square c then Some (parabola_lines bits l u)
         else with_some L <- polylines_of 12 c bits l u; Some (fitted bits (fst L), fitted bits (snd L));
       slope_hull n c bits l u :=
         with_some L <- polylines_of n c bits l u; Some (polygon_of (snd L) (bounding_slopes bits (snd L)));
       value_range := values_on |}.
End Answers.

(** Bind this once: it keeps the tables, for all sets of defaults. *)
Definition answers_for (hints : json) : defaults -> answers :=
  let (prepared, slopes) := (cached (tables_for hints), cached (slopes_for hints)) in answers_with prepared slopes.

Lemma polylines_of_true hints n c bits l u L x : (0 <= bits)%Z -> polylines_of (tables_for hints) n c bits l u =
  Some L ->
  IZR l <= x * two bits <= IZR u -> true_polylines c bits L x.
Proof.
  intros B H X. unfold polylines_of in H. destruct (is_square c) eqn:Q.
  - destruct c; try discriminate Q. destruct (parabola _ _ _ _) eqn:E; [|easy]. injection H as <-.
    now apply (parabola_true bits B _ _ _ _ _ E).
  - destruct (tables_for _ _) eqn:T; [|easy]. apply tables_true in T as (S & T & _); [|easy].
    destruct (sampled _ _ _ _ _ _) eqn:E; [|easy]. injection H as <-. now apply (graph_true c bits _ S B T _ _ _ _ _ E).
Qed.

Theorem answers_for_true hints chosen : true_answers (answers_for hints chosen).
Proof.
  unfold answers_for, cached. split; cbn [answers_with all_slopes relax fitted_lines slope_hull value_range].
  - intros c bits l u x B. unfold slopes_for. destruct (supported c) eqn:S; [|easy]. cbn [negb].
    destruct (outward _ _) as [own|] eqn:E; [|easy]. intros H.
    assert (M : (0 <= mark_places bits)%Z) by (unfold mark_places; lia).
    assert (D : defined_at c x) by (apply (bounded_defined (bits + mark_places bits) c S); intros N; now rewrite N in
    E).
    split; [now apply defined_regular|]. intros s Slope%(slope_attained c x s S D).
    eapply outward_true in E; [|apply B|easy|apply slope_span_spans with (x := x); [lia|easy|apply Slope]].
    change (in_bounds (l, u) (s * two bits)).
    destruct (numbers_in _) as [|? [|? []]]; apply (f_equal (fun o => match o with Some r => r | None => own end)) in H;
      rewrite <- H; auto using in_joined.
  - intros c bits l u e x B' H X. assert (B : (0 <= bits)%Z) by lia.
    enough (supported c = true /\ defined_at c x /\ in_envelope bits e c x) as (? & ? & ?)
      by auto using defined_regular.
    unfold relaxed in H. destruct (is_square c) eqn:Q.
    { destruct c; try discriminate Q. destruct (parabola _ _ _ _) eqn:E; [|easy]. injection H as <-. split; [easy|].
      now apply envelope_of_true, (parabola_true bits B _ _ _ _ _ E). }
    destruct (tables_for _ _) eqn:T; [|easy]. apply tables_true in T as (S & T & Points); [|easy]. split; [easy|].
    destruct (_ && _) eqn:G.
    + apply andb_true_iff in G as [_ G].
      apply (on_the_grid_true c bits S B _ _ _ _ _ _ _ G Points (slopes_spread _ _ _ T) H X).
    + destruct (sampled _ _ _ _ _ _) eqn:E; [|easy]. injection H as <-.
      now apply envelope_of_true, (graph_true c bits _ S B T _ _ _ _ _ E).
  - intros c bits l u v d x B' H X. assert (B : (0 <= bits)%Z) by lia. destruct (is_square c) eqn:Q.
    + destruct c; try discriminate Q. injection H as <- <-. destruct (parabola_lines_true bits B l u x X).
      split; [easy|]. now intros s ->%square_slope.
    + destruct (polylines_of _ _ _ _ _ _) eqn:E; [|easy]. injection H as <- <-.
      destruct (polylines_of_true _ _ _ _ _ _ _ x B E X). auto using fitted_true.
  - intros n c bits l u p x s B H X S. destruct (polylines_of _ _ _ _ _ _) eqn:E; [|easy]. injection H as <-.
    apply polylines_of_true with (x := x) in E; [|lia|easy]. now apply polygon_of_true, E.
  - intros c bits l u a b x B. apply (values_on_true c bits l u (a, b)). lia.
Qed.
