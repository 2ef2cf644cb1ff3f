(** The block of a periodic step: that of a dense step, for a stencil on a whole torus.

    All places of a channel share their slopes, their multiplier and their charge. *)

From Lip Require Export Frequencies.Convolutions Frequencies.Circulants.

(** A matrix of four parts, of which the first has c rows and columns. *)
Definition joined (c : nat) (p q r s : matrix) : matrix := fun i j =>
  if (i <? c)%nat then if (j <? c)%nat then p i j else q i (j - c)%nat
  else if (j <? c)%nat then r (i - c)%nat j else s (i - c)%nat (j - c)%nat.

Definition stacked (c : nat) (u v : vector) : vector := fun i => if (i <? c)%nat then u i else v (i - c)%nat.

Lemma between_joined c n p q r s u v u' v' :
  between (c + n) (c + n) (joined c p q r s) (stacked c u v) (stacked c u' v')
  = (between c c p u u' + between c n q u v') + (between n c r v u' + between n n s v v').
Proof.
  assert (High : forall i, (c + i <? c)%nat = false /\ (c + i - c = i)%nat) by (split; [apply Nat.ltb_ge|]; lia).
  unfold between, joined, stacked. rewrite sum_of_split.
  f_equal; [termwise i ->%in_below%Nat.ltb_lt|termwise i _; destruct (High i) as [-> ->]]; rewrite sum_of_split;
    (f_equal; [now termwise j ->%in_below%Nat.ltb_lt|termwise j _; now destruct (High j) as [-> ->]]).
Qed.

Section Block.
  Variables (T : torus) (h w : nat) (s : stencil) (G G' : full) (lower upper multipliers charge : nat -> Z) (shift : Z).

  Definition open_channels : list nat := filter (fun b => lower b <? upper b)%Z (seq 0 w).

  Definition periodic_block : full :=
    let (c, open) := (length open_channels, of_list O open_channels) in
    let pull := at_origin T (memo w (fun b => multipliers b * (upper b - lower b)))%Z in
    let doubled := at_origin T (fun b => 2 * multipliers b)%Z in
    let cross := times T h w c s (tabled T (fun o => let (m, p) := (G o, pull o) in
                                    stored w c (fun a k => lower a * m a (open k) + p a (open k))%Z)) in
    let steady := tabled T (fun o => let m := G o in stored w w (fun a b => lower a * m a b * lower b)%Z) in
    let carried := times T h w h s (transposed (times T h w w s steady)) in
    fun o =>
      let '(m, twice, next, old, charged) := (G o, doubled o, G' o, carried o, at_origin T charge o) in
      joined c (fun j k => twice (open j) (open k) - m (open j) (open k))%Z (transposed cross o) (cross o)
               (fun a b => Z.shiftl (next a b) shift - old a b - charged a b)%Z.

  Hypotheses (P : periodic T G) (Same : transposed G = G) (P' : periodic T G') (Shift : (0 <= shift)%Z).

  Lemma periodic_block_periodic : periodic T periodic_block.
  Proof using P P'.
    intros o m. unfold periodic_block, times.
    now rewrite P, P', !at_origin_periodic, !tabled_periodic, (transposed_periodic T _ (tabled_periodic T _)).
  Qed.

  Definition closed (d : image) : Prop := forall x b, (b < w)%nat -> (lower b <? upper b)%Z = false -> d x b = 0.

  Let open := of_list O open_channels.

  Lemma open_columns n F u d : closed d ->
    full_form T n (length open_channels) (fun o a k => F o a (open k)) u (fun x k => d x (open k))
      = full_form T n w F u d.
  Proof using.
    intros Closed. unfold full_form, between. termwise x _. termwise y _. termwise a _.
    etransitivity; [apply (sum_of_nth (fun b => IZR (F (y - x)%cell a b) * u x a * d y b))|].
    unfold open_channels. rewrite sum_of_filter. termwise b ?%in_below. destruct Z.ltb eqn:E; [easy|].
    rewrite Closed by easy. lra.
  Qed.

  (** For the covector lower · u + d, where u is the stencil's transpose times g. *)
  Theorem periodic_block_inequality g d : semidefinite_blocks T (length open_channels + h) (taps_of T periodic_block) ->
    periodic T g -> periodic T d -> closed d ->
    let u := applied h (mirrored s) g in let covector x b := IZR (lower b) * u x b + d x b in
    full_form T w w G covector covector
    + 2 * dot_on T w (fun x b => IZR (multipliers b) * (IZR (upper b - lower b) * u x b - d x b)) d
    + dot_on T h (fun x a => IZR (charge a) * g x a) g <= two shift * full_form T h h G' g g.
  Proof using P Same P' Shift.
    intros Psd PG PD Closed u covector. set (c := length open_channels) in *.
    set (e x b := - d x b). assert (PE : periodic T e) by (intros x m; unfold e; now rewrite PD).
    assert (CE : closed e) by (intros x b ? ?; unfold e; rewrite Closed by easy; lra).
    set (e' x k := e x (open k)). set (z x := stacked c (e' x) (g x)). set (v x b := IZR (lower b) * u x b).
    assert (PZ : periodic T z) by (intros x m; unfold z, e'; now rewrite PE, PG).
    apply (semidefinite_on_torus _ _ _ z) in Psd; [|easy].
    rewrite taps_form in Psd by auto using periodic_block_periodic.
    unfold periodic_block in Psd. fold c open in Psd. unfold stored, memo in Psd.
    rewrite !tabled_same in Psd by (intros o m; now rewrite P, ?at_origin_periodic).
    set (cross := times T h w c s _) in Psd. set (carried := times T h w h s _) in Psd.
    set (pull := at_origin T (fun b => multipliers b * (upper b - lower b))%Z) in *.
    set (doubled := at_origin T (fun b => 2 * multipliers b)%Z) in *.
    set (inner o a b := (doubled o a b - G o a b)%Z).
    assert (Parts : 0 <= full_form T c c (fun o j k => inner o (open j) (open k)) e' e'
      + full_form T c h (transposed cross) e' g
                         + full_form T h c cross g e'
                             + (two shift * full_form T h h G' g g - full_form T h h carried g g
                                                         - full_form T h h (at_origin T charge) g g)).
    { eapply Rle_trans; [apply Psd|]. right. unfold full_form, z. termwise x _. termwise y _.
      rewrite between_joined, <- Rplus_assoc. f_equal. unfold between. termwise a _. termwise b _.
      autorewrite with real. lra. }
    assert (Inner : full_form T c c (fun o j k => inner o (open j) (open k)) e' e'
      = full_form T w w doubled d d - full_form T w w G d d).
    { unfold e' at 2. rewrite (open_columns c (fun o j => inner o (open j))), <- transposed_form by easy.
      etransitivity; [apply (open_columns w (transposed inner) e e CE)|]. rewrite transposed_form.
      unfold inner, e. entrywise. lra. }
    assert (Cross : full_form T h c cross g e' = - full_form T w w G v d - full_form T w w pull u d).
    { unfold cross. rewrite times_form by (easy || intros o m; unfold pull; now rewrite P, at_origin_periodic). fold u.
      etransitivity; [apply (open_columns w (fun o a b => lower a * G o a b + pull o a b)%Z u e CE)|].
      unfold e, v. clearbody u. entrywise. lra. }
    assert (Carried : full_form T h h carried g g = full_form T w w G v v).
    { unfold carried. rewrite times_form, transposed_form, times_form
        by (easy || apply transposed_periodic, tabled_periodic || intros o m; now rewrite P).
      fold u. unfold v. clearbody u. entrywise. lra. }
    assert (Square : full_form T w w G covector covector
                     = full_form T w w G v v + full_form T w w G v d + full_form T w w (transposed G) d v
                       + full_form T w w G d d)
      by (rewrite Same; unfold covector, v; clearbody u; entrywise; lra).
    rewrite transposed_form in Parts, Square. rewrite Inner, Cross, Carried in Parts. unfold pull, doubled in Parts.
    rewrite !at_origin_form in Parts by easy.
    enough (2 * dot_on T w (fun x b => IZR (multipliers b) * (IZR (upper b - lower b) * u x b - d x b)) d
            = 2 * dot_on T w (fun x b => IZR (multipliers b * (upper b - lower b)) * u x b) d
              - dot_on T w (fun x b => IZR (2 * multipliers b) * d x b) d) by lra.
    clearbody u. unfold dot_on. termwise x _. termwise b _. rewrite !mult_IZR. lra.
  Qed.
End Block.
