(** One-sided derivatives of real functions: sums, the chain rule, and the mean value inequality. *)

From Coq Require Import Classical.
From Lip Require Export Base.Answers.

Definition is_side (side : R) : Prop := side = 1 \/ side = -1.

Lemma one_sided_ext f g z side s s' : one_sided f z side s -> (forall r, f r = g r) -> s = s' -> one_sided g z side s'.
Proof. now intros ? <-%functional_extensionality <-. Qed.

Lemma one_sided_affine a b z side : one_sided (fun r => a + r * b) z side b.
Proof. intros eps ?. exists 1. split; [lra|]. intros h ?. apply abs_le. nra. Qed.

Lemma one_sided_const a z side : one_sided (fun _ => a) z side 0.
Proof. apply (one_sided_ext _ _ _ _ _ _ (one_sided_affine a 0 z side)); intros; lra. Qed.

Lemma one_sided_add c f g z side s s' : one_sided f z side s -> one_sided g z side s' ->
  one_sided (fun r => c * f r + g r) z side (c * s + s').
Proof.
  intros F G eps ?. pose proof (Rabs_pos c). set (e := eps / (Rabs c + 1)).
  assert (E : eps = e * (Rabs c + 1)) by (unfold e; field; lra). assert (He : 0 < e) by nra.
  destruct (F e He) as (d & ? & A), (G e He) as (d' & ? & B). exists (Rmin d d'). split; [now apply Rmin_pos|].
  intros h [? [? ?]%Rmin_Rgt_l]. specialize (A h ltac:(lra)). specialize (B h ltac:(lra)).
  apply (abs_mul_le c _ _ _ (Rle_refl _)) in A. rewrite abs_le in *. rewrite E. lra.
Qed.

(** Near z, the change of f is at most a multiple of the step. *)
Lemma one_sided_steep f z side s : is_side side -> one_sided f z side s ->
  exists d, 0 < d /\ forall h, 0 < h < d -> Rabs (f (z + side * h) - f z) <= (Rabs s + 1) * h.
Proof.
  intros Side F. destruct (F 1) as (d & ? & B); [lra|]. exists d. split; [easy|]. intros h Hh. specialize (B h Hh).
  rewrite abs_le in *. destruct Side as [-> | ->]; cases; nra.
Qed.

Lemma both_sides f z p q eps : one_sided f z 1 p -> one_sided f z (-1) q -> 0 < eps ->
  exists d, 0 < d /\ forall k, Rabs k < d ->
    Rabs (f (z + k) - f z - (if Rle_dec 0 k then p else q) * k) <= eps * Rabs k.
Proof.
  intros P Q E. destruct (P eps E) as (d & ? & A), (Q eps E) as (d' & ? & B). exists (Rmin d d').
  split; [now apply Rmin_pos|]. intros k [K K']%Rmin_Rgt_l. destruct (Rle_dec 0 k) as [[?| <-]|].
  - rewrite (Rabs_pos_eq k) in * by lra. specialize (A k). rewrite Rmult_1_l in A. apply A. lra.
  - rewrite Rplus_0_r, Rabs_R0. apply abs_le. lra.
  - rewrite (Rabs_left k) in * by lra. specialize (B (- k)). replace (-1 * - k) with k in B by lra. apply B. lra.
Qed.

(** The slope of f that counts is that on the side to which g moves. *)
Lemma one_sided_chain f g z side w p q : is_side side -> one_sided g z side w ->
  one_sided f (g z) 1 p -> one_sided f (g z) (-1) q ->
  one_sided (fun r => f (g r)) z side ((if Rle_dec 0 (side * w) then p else q) * w).
Proof.
  intros Side G P Q eps ?. pose proof (Rabs_pos p). pose proof (Rabs_pos q). pose proof (Rabs_pos w).
  set (e := eps / (Rabs p + Rabs q + Rabs w + 1)).
  assert (E : eps = e * (Rabs p + Rabs q + Rabs w + 1)) by (unfold e; field; lra). assert (He : 0 < e) by nra.
  destruct (both_sides _ _ _ _ _ P Q He) as (d & ? & F), (G e He) as (d1 & ? & Near).
  destruct (one_sided_steep _ _ _ _ Side G) as (d2 & ? & Steep). set (d3 := d / (Rabs w + 1)).
  assert (D : d = d3 * (Rabs w + 1)) by (unfold d3; field; lra). exists (Rmin d1 (Rmin d2 d3)).
  split; [repeat apply Rmin_pos; auto; nra|]. intros h [? [? [? ?]%Rmin_Rgt_l]%Rmin_Rgt_l].
  specialize (Near h ltac:(lra)). specialize (Steep h ltac:(lra)). set (k := g (z + side * h) - g z) in *.
  specialize (F k ltac:(nra)). replace (g z + k) with (g (z + side * h)) in F by (unfold k; lra).
  assert (K : Rabs ((if Rle_dec 0 k then p else q) * k - (if Rle_dec 0 (side * w) then p else q) * w * (side * h))
              <= (Rabs p + Rabs q) * (e * h)).
  { assert (Parts : forall a b, Rabs a <= e * h -> Rabs b <= e * h ->
      Rabs (p * a + q * b) <= (Rabs p + Rabs q) * (e * h)).
    { intros a b A%(abs_mul_le p _ _ _ (Rle_refl _)) B%(abs_mul_le q _ _ _ (Rle_refl _)). rewrite abs_le in *. lra. }
    set (m := w * (side * h)) in *.
    assert (Sign : (0 <= side * w -> 0 <= m) /\ (side * w < 0 -> m < 0)) by (unfold m; nra).
    rewrite Rmult_assoc. fold m. clearbody m k. apply abs_le in Near.
    set (a := (if Rle_dec 0 k then k else 0) - if Rle_dec 0 (side * w) then m else 0).
    replace (_ * k - _) with (p * a + q * (k - m - a)); [apply Parts; apply abs_le|];
      unfold a; clear - Near Sign; repeat destruct (Rle_dec _ _); lra. }
  assert (e * Rabs k <= e * ((Rabs w + 1) * h)) by nra. rewrite abs_le in F, K |- *. rewrite E. lra.
Qed.

Section Inequality.
  Variables (g : R -> R) (M : R).

  Definition two_sided (a b : R) : Prop := forall s side, a <= s <= b -> is_side side -> exists w, one_sided g s side w.
  Definition slow_at (s : R) : Prop := forall w, one_sided g s 1 w -> w <= M.

  (** The supremum of the points up to which the bound holds with some slack is b, by continuity from the left. *)
  Lemma mean_value_inequality a b : a <= b -> two_sided a b -> (forall s, a <= s < b -> slow_at s) ->
    g b - g a <= M * (b - a).
  Proof.
    intros Hab D Slow. enough (G : forall eps, 0 < eps -> g b - g a <= (M + eps) * (b - a)).
    { apply le_epsilon. intros eps ?. set (e := eps / (b - a + 1)).
      assert (eps = e * (b - a + 1)) by (unfold e; field; lra). assert (He : 0 < e) by nra. specialize (G e He). lra. }
    intros eps E. set (K := M + eps). set (good s := a <= s <= b /\ g s - g a <= K * (s - a)).
    assert (Start : good a) by (split; lra).
    destruct (completeness good) as (c & Up & Least); [exists b; now intros s []|now exists a|].
    assert (C : a <= c <= b) by (split; [now apply Up|apply Least; now intros s []]).
    assert (Gc : g c - g a <= K * (c - a)).
    { destruct (D c (-1) C) as [w W]; [now right|]. apply one_sided_steep in W as (d & ? & Steep); [|now right].
      apply le_epsilon. intros e ?. pose proof (Rabs_pos w). pose proof (Rabs_pos K).
      set (r := e / (Rabs w + 1 + Rabs K)). assert (e = r * (Rabs w + 1 + Rabs K)) by (unfold r; field; lra).
      assert (0 < Rmin d r) by (apply Rmin_pos; nra).
      destruct (classic (exists s, good s /\ c - s < Rmin d r)) as [(s & Gs & [? ?]%Rmin_Rgt_l)|No].
      - destruct (Up s Gs) as [| ->], Gs; [|lra]. specialize (Steep (c - s) ltac:(lra)).
        replace (c + -1 * (c - s)) with s in Steep by lra. apply abs_le in Steep.
        assert (- K <= Rabs K) by (rewrite <- Rabs_Ropp; apply Rle_abs). nra.
      - enough (c <= c - Rmin d r) by lra. apply Least. intros s ?. apply Rnot_lt_le. intros ?. apply No.
        exists s. split; [easy|lra]. }
    destruct (Req_dec c b) as [<-|]; [easy|]. destruct (D c 1 C) as [w W]; [now left|].
    pose proof (Slow c ltac:(lra) w W). destruct (W eps E) as (d & ? & Near). set (h := Rmin d (b - c) / 2).
    assert (0 < h < d /\ h < b - c) as [Hh ?] by (unfold h; clear Near; cases; lra). pose proof (Near h Hh) as N%abs_le.
    enough (c + 1 * h <= c) by lra. apply Up. split; [lra|]. unfold K in *. nra.
  Qed.

  Definition rests (f : R -> R) (s : R) : Prop := f s = 0 -> forall w, one_sided f s 1 w -> w = 0.

  (** The points at which one of the functions fs leaves 0 need no bound: just after such a point, that function is
      not 0, so the others alone decide there, and the inequality carries their bound back to the point. *)
  Lemma crossings_ignored fs : forall a b, two_sided a b ->
    (forall s, a <= s < b -> (forall f, In f fs -> rests f s) -> slow_at s) -> forall s, a <= s < b -> slow_at s.
  Proof.
    induction fs as [|f fs IH]; intros a b D Slow; [intros; now apply Slow|]. apply IH; [easy|]. intros s Hs Rest.
    destruct (classic (rests f s)) as [|Leaves]; [apply Slow; [easy|]; intros ? [<-|]; auto|].
    apply imply_to_and in Leaves as [Z [v [V N]%imply_to_and]%not_all_ex_not].
    destruct (V (Rabs v / 2)) as (d & ? & Off); [cases; lra|].
    assert (After : forall r, s < r < s + d -> r < b -> slow_at r).
    { intros r ? ?. apply (IH r (Rmin (s + d) b)); [intros u side ?; apply D| |]; try (clear Off; cases; lra).
      intros u [? [? ?]%Rmin_Rgt_l] ?. apply Slow; [lra|]. intros ? [<-|]; [|auto]. intros Zero.
      specialize (Off (u - s) ltac:(lra)). replace (s + 1 * (u - s)) with u in Off by lra. rewrite Z, Zero in Off.
      exfalso. cases; nra. }
    intros w W. apply Rnot_lt_le. intros ?. destruct (W ((w - M) / 4)) as (d' & ? & Near); [lra|].
    set (h := Rmin d (Rmin d' (b - s)) / 4).
    assert (0 < h /\ 2 * h < d /\ 2 * h < d' /\ 2 * h < b - s) by (unfold h; clear Off Near; cases; lra).
    pose proof (Near h ltac:(lra)) as A%abs_le. pose proof (Near (2 * h) ltac:(lra)) as B%abs_le.
    assert (g (s + 1 * (2 * h)) - g (s + 1 * h) <= M * (s + 1 * (2 * h) - (s + 1 * h))); [|nra].
    apply mean_value_inequality; [lra|intros u side ?; apply D; lra|intros; apply After; lra].
  Qed.
End Inequality.
