(** CROWN on a sum of forms in the pre-activations of several layers: `_through_values` of coupled.py. *)

From Lip Require Export Gradient.Planes Rules.Ranges.

Definition z_span (layer : nat -> range) : span := {| bottom i := low (layer i); top i := high (layer i) |}.

Definition add_forms (n : nat) (f g : option (nat -> Z)) : option (nat -> Z) :=
  match f, g with Some f, Some g => Some (zvector n (fun i => f i + g i)%Z) | None, h | h, None => h end.

(** A layer's outputs, and the lines in z that touch their hulls. *)
Record terrain := { finished : passed; value_lines : chords }.

Section Values.
  Local Open Scope Z_scope.
  Variable P : problem.

  Definition terrain_of (X : region) (k : nat) : terrain :=
    let (n, L) := (width P k, pass P k (X k)) in
    let touching c :=
      let slopes := memo n (fun i => Ranges.line P None (graphs L i) c) in
      {| tilt := slopes; lift := memo n (fun i => up (gap (graphs L i) c (slopes i)) (bits P)) |} in
    Build_terrain L (Build_chords (touching (one P)) (touching (- one P)) (zsum n (extreme (z_span (X k))))).

  Variable T : nat -> terrain.

  (** From forms in the z and the a of layer k to a constant and a form in the a before, or in the inputs. *)
  Definition fall (k : nat) (own on_a : option (nat -> Z)) : Z * option (nat -> Z) :=
    let (m, C) := (width P k, value_lines (T k)) in
    match k with
    | O => (0, add_forms m own on_a)
    | S k' =>
        let total := match on_a with Some c => lifted m C c | None => 0 end in
        match add_forms m own (option_map (tilted (bits P) m C) on_a) with
        | None => (total, None)
        | Some c =>
            let '(n, A, L) := (width P k', maps P k, finished (T k')) in
            let exact := vecmat n m c (mweight A) in
            (total + zsum m (fun i => c i * mbias A i + Z.abs (c i) * (b2z (inexact A i) * noise L)) + extent L,
             Some (zvector n (fun j => down (exact j) (bits P))))
        end
    end.

  Fixpoint to_inputs (k : nat) (on_a : option (nat -> Z)) : Z :=
    match k, on_a with
    | _, None => 0
    | O, Some c => let L := finished (T O) in support (bits P) (width P 0) (cut_by P) (a_low L) (a_high L) c
    | S k', _ => let (total, on_a) := fall k None on_a in total + to_inputs k' on_a
    end.
End Values.

Lemma add_forms_value n f g v : perhaps n (add_forms n f g) v = perhaps n f v + perhaps n g v.
Proof.
  destruct f, g; cbn [add_forms perhaps]; try lra. unfold applied. one_sum. apply sum_ext. intros.
  rewrite zvector_entry, plus_IZR by easy. lra.
Qed.

Section Sound.
  Variables (P : problem) (X : region) (z : nat -> vector).
  Hypotheses (WF : well_formed P) (Point : point P z) (Contains : contains P X z).
  Hypothesis Ranged : forall k i, is_unit P k i -> ranged P k i = true.
  Local Notation u := (two (bits P)).
  Local Notation T := (terrain_of P X).
  Let Bits := bits_nonneg P WF.
  Let Positive := two_pos _ Bits.
  Let a (k : nat) : vector := masked P k (fun j => activate P k j (z k j)).

  (** In the units of the integers. *)
  Definition scaled_z (k : nat) : vector := fun i => z k i * u.
  Definition scaled_a (k : nat) : vector := fun i => a k i * u.

  Let Describes k (K : (k <= depth P)%nat) : describes P z k (finished (T k)).
  Proof. apply pass_describes; auto. intros. now apply Contains. Qed.

  Lemma z_inside k : (k <= depth P)%nat -> inside (width P k) (z_span (X k)) (scaled_z k).
  Proof. intros K i I. apply Contains; [|apply Ranged]; easy. Qed.

  Lemma value_lines_hold k : (k <= depth P)%nat ->
    holds_between (bits P) (width P k) (value_lines (T k)) (scaled_a k) (scaled_z k).
  Proof.
    intros K. split; [now apply mass_bounds, z_inside|]. intros i I. pose proof (one_pos P WF).
    assert (Line : forall c, let g := graphs (finished (T k)) i in let m := Ranges.line P None g c in
      IZR c * a k i * u <= IZR m * scaled_z k i + IZR (up (gap g c m) (bits P)) * u).
    { intros c g m. pose proof (gap_bounds P z WF k i g None c ltac:(now apply Describes)) as B. cbv zeta in B.
      pose proof (up_ge (gap g c m) _ Bits). unfold scaled_z, a, m in *. lra. }
    split; (eapply Rle_trans; [|apply Line]); rewrite ?opp_IZR, one_real by easy; unfold scaled_a; lra.
  Qed.

  Lemma fall_bounds k own on_a : (k <= depth P)%nat ->
    perhaps (width P k) own (scaled_z k) + perhaps (width P k) on_a (scaled_a k)
    <= IZR (fst (fall P T k own on_a)) + perhaps (width P (pred k)) (snd (fall P T k own on_a)) (scaled_a (pred k)).
  Proof.
    intros K. destruct k as [|k]; cbn [fall fst snd pred].
    { rewrite add_forms_value.
      enough (perhaps (width P 0) own (scaled_z 0) = perhaps (width P 0) own (scaled_a 0)) by lra.
      destruct own; [|easy]. apply sum_ext. intros. unfold scaled_a, a, masked, activate.
      now rewrite Ranged, inputs_plain, inputs_straight. }
    set (total := match on_a with Some _ => _ | None => 0%Z end). set (both := add_forms _ _ _).
    apply Rle_trans with (IZR total + perhaps (width P (S k)) both (scaled_z (S k))).
    { unfold both, total. rewrite add_forms_value. destruct on_a as [c|]; cbn [option_map perhaps]; [|lra].
      generalize (substitution _ Bits _ _ _ _ c (value_lines_hold _ K)). lra. }
    destruct both as [c|]; cbn [fst snd perhaps]; [|lra]. rewrite !plus_IZR, applied_zvector.
    set (exact := vecmat _ _ _ _).
    pose proof (Describes k ltac:(lia)) as D. set (rest := zsum _ _).
    assert (Through : applied (width P (S k)) c (scaled_z (S k)) <= applied (width P k) exact (a k) + IZR rest).
    { unfold applied, exact, rest. rewrite vecmat_real, zsum_real.
      2: { intros i I. rewrite (maps_rounded P WF). now apply (rounded_ascends P _ (S k)). }
      one_sum. apply sum_le. intros i I.
      pose proof (mul_le_abs (IZR (c i)) _ _ (row_encloses P z WF Point k i _ (conj K I) (Ranged _ _ (conj K I)) D)).
      autorewrite with real. unfold scaled_z, a. lra. }
    pose proof (rounded_form _ Bits (width P k) exact (scaled_a k)) as Round%abs_le.
    replace (applied _ exact _) with (applied (width P k) exact (a k) * u) in Round
      by (unfold applied, scaled_a; one_sum; apply sum_ext; intros; lra).
    assert (mass (width P k) (scaled_a k) <= IZR (extent (finished (T k)))).
    { eapply Rle_trans; [|apply D]. rewrite <- sum_scale_r. apply sum_le. intros. unfold scaled_a.
      rewrite Rabs_mult, (Rabs_pos_eq u) by lra. apply Rle_refl. }
    nra.
  Qed.

  Theorem to_inputs_bounds : forall k on_a, (k <= depth P)%nat ->
    perhaps (width P k) on_a (scaled_a k) <= IZR (to_inputs P T k on_a).
  Proof.
    induction k; intros [c|] K; try apply Rle_refl; cbn [to_inputs].
    - eapply Rle_trans; [|apply (support_bounds _ _ (width P 1) (maps P 1) (a 0)); [apply (Describes _ K)|]].
      + cbn [perhaps]. unfold applied, scaled_a. one_sum. apply sum_le. intros. lra.
      + now apply inputs_about.
    - pose proof (fall_bounds _ None (Some c) K) as B. destruct (fall _ _ _ _ _) as [total next].
      specialize (IHk next ltac:(lia)). rewrite plus_IZR. cbn [fst snd pred] in B.
      change (perhaps _ None _) with 0 in B. lra.
  Qed.
End Sound.
