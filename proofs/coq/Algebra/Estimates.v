(** Rounded affine forms in bounded variables, with a bound on the error: the arithmetic of forms.py.

    A variable carries its limit, and counts as 0 if it exceeds it. So every variable is within its limit by
    definition, and that no variable is cut off is proved once, where it is made. *)

From Lip Require Export Algebra.Polynomials.

Definition variable := (atom * Z)%type.
Definition form := list (variable * Z).

Definition compare_variables (u v : variable) := compare_atoms (fst u) (fst v) or_else Z.compare (snd u) (snd v).

Lemma compare_variables_eq u v : compare_variables u v = Eq -> u = v.
Proof.
  destruct u, v. unfold compare_variables. simpl. destruct compare_atoms eqn:E; try easy.
  apply compare_atoms_eq in E. intros ?%Z.compare_eq. congruence.
Qed.

Definition add_forms {A} (f : A -> form) (l : list A) : form := gather compare_variables Z.add is_zero f l.
Definition scale_form (c : Z) (f : form) : form := if is_zero c then [] else map (fun t => (fst t, c * snd t)%Z) f.

Definition total_of {A} (f : A -> Z) (l : list A) : Z := fold_left (fun sum a => sum + f a)%Z l 0%Z.

Lemma total_of_real {A} (f : A -> Z) l : IZR (total_of f l) = sum_of (fun a => IZR (f a)) l.
Proof.
  enough (forall n, IZR (fold_left (fun sum a => sum + f a)%Z l n) = IZR n + sum_of (fun a => IZR (f a)) l) as H
    by (unfold total_of; rewrite H; lra).
  induction l; intros; simpl; rewrite ?IHl, ?plus_IZR; lra.
Qed.

Lemma sum_of_abs_le {A} (f g : A -> R) l : (forall a, In a l -> Rabs (f a) <= g a) -> Rabs (sum_of f l) <= sum_of g l.
Proof.
  induction l; simpl; intros H; [cases; lra|]. eapply Rle_trans; [apply Rabs_triang|]. apply Rplus_le_compat; auto.
Qed.

(** In units of 2^-bits: an atom is within [error] of [shape], and within [magnitude] of 0. *)
Record estimate := { shape : form; error : Z; magnitude : Z }.

(** A term of a linear combination: an atom, its estimate, and its coefficient. *)
Definition part := (atom * estimate * Q)%type.
Definition named_by (p : part) : atom := fst (fst p).
Definition known (p : part) : estimate := snd (fst p).

Section Estimates.
  Variable b : Z.

  Definition estimate_by (f : form) (error : Z) : estimate :=
    {| shape := f; error := error; magnitude := up (total_of (fun t => Z.abs (snd t * snd (fst t))) f) b + error |}.

  Definition plain (a : atom) (limit : Z) : estimate := estimate_by [((a, limit), Z.shiftl 1 b)] 0.

  Fixpoint round_form (f : form) : form :=
    match f with
    | [] => []
    | (v, c) :: f => let c := down c b in if is_zero c then round_form f else (v, c) :: round_form f
    end.

  (** The parts' shapes, times their coefficients rounded down. It has twice the usual number of bits. *)
  Definition weighted (parts : list part) : form :=
    add_forms (fun p => scale_form (qdown (snd p) b) (shape (known p))) parts.

  (** The estimate of a linear combination. forms.py charges each rounding to a whole block: [sizes] is the sum
      of its atoms' magnitudes, and [limits] that of its variables' limits. They are never less than what this
      row needs, and taking the larger of the two spares us the proof of that. *)
  Definition mix (sizes limits : Z) (doubtful : bool) (parts : list part) : estimate :=
    let exact := weighted parts in
    let carried := up (total_of (fun p => Z.abs (qdown (snd p) b) * error (known p))%Z parts) b in
    let noise :=
      if doubtful || existsb (fun p => qloses (snd p) b) parts
      then up (Z.max sizes (total_of (fun p => magnitude (known p)) parts)) b else 0%Z in
    let lost :=
      if existsb (fun t => loses (snd t) b) exact
      then up (Z.max limits (total_of (fun t => b2z (loses (snd t) b) * Z.abs (snd (fst t)))%Z exact)) b else 0%Z in
    estimate_by (round_form exact) (carried + noise + lost).

  Variable value : atom -> R.
  Hypothesis Hb : (0 <= b)%Z.
  Local Notation T := (two b).

  Definition variable_value (v : variable) : R :=
    if Rle_dec (Rabs (value (fst v) * T)) (IZR (snd v)) then value (fst v) else 0.

  Definition form_value (f : form) : R := sum_of (fun t => IZR (snd t) * variable_value (fst t)) f.

  Definition estimates (e : estimate) (x : R) : Prop :=
    Rabs (x * T - form_value (shape e)) <= IZR (error e) /\ Rabs (x * T) <= IZR (magnitude e).

  Lemma variable_limit v : Rabs (variable_value v * T) <= Rabs (IZR (snd v)).
  Proof. unfold variable_value. destruct Rle_dec; cases; lra. Qed.

  Lemma add_forms_value {A} f (l : list A) : form_value (add_forms f l) = sum_of (fun a => form_value (f a)) l.
  Proof. apply gather_sound; [apply compare_variables_eq|apply plus_IZR|now intros c ->%Z.eqb_eq]. Qed.

  Lemma scale_form_value c f : form_value (scale_form c f) = IZR c * form_value f.
  Proof.
    unfold scale_form, is_zero. destruct (Z.eqb_spec c 0) as [->|_]; [cbn; lra|].
    unfold form_value. rewrite sum_of_map, <- sum_of_scale. apply sum_of_eq. intros. simpl. rewrite mult_IZR. lra.
  Qed.

  Lemma weighted_value parts :
    form_value (weighted parts) = sum_of (fun p => IZR (qdown (snd p) b) * form_value (shape (known p))) parts.
  Proof. unfold weighted. rewrite add_forms_value. apply sum_of_eq. intros. apply scale_form_value. Qed.

  Lemma below_up x n : Rabs (x * T) <= IZR n -> Rabs x <= IZR (up n b).
  Proof.
    pose proof (up_ge n b Hb). pose proof (two_pos b Hb). rewrite Rabs_mult, (Rabs_pos_eq T) by lra. nra.
  Qed.

  Lemma estimate_by_sound f error x : Rabs (x * T - form_value f) <= IZR error -> estimates (estimate_by f error) x.
  Proof.
    intros E. split; [easy|]. cbn [magnitude estimate_by]. rewrite plus_IZR.
    enough (Rabs (form_value f) <= IZR (up (total_of (fun t => Z.abs (snd t * snd (fst t))) f) b)) by (cases; lra).
    apply below_up. rewrite total_of_real, Rmult_comm. unfold form_value. rewrite <- sum_of_scale.
    apply sum_of_abs_le. intros [v c] _. cbn [fst snd]. rewrite abs_IZR, mult_IZR, (Rabs_mult (IZR c) (IZR _)).
    replace (T * _) with (IZR c * (variable_value v * T)) by lra. apply abs_mul_le; [lra|apply variable_limit].
  Qed.

  Lemma plain_sound a limit : Rabs (value a * T) <= IZR limit -> estimates (plain a limit) (value a).
  Proof.
    intros H. apply estimate_by_sound. unfold form_value, variable_value. cbn [sum_of fst snd].
    destruct Rle_dec; [|easy]. rewrite shiftl_real by easy. apply abs_le. lra.
  Qed.

  Lemma round_form_value f :
    form_value (round_form f) = sum_of (fun t => IZR (down (snd t) b) * variable_value (fst t)) f.
  Proof.
    induction f as [|[v c] f IH]; [easy|]. cbn [round_form sum_of fst snd]. rewrite <- IH. unfold is_zero.
    destruct (Z.eqb_spec (down c b) 0) as [->|_]; [lra|easy].
  Qed.

  (** A rounding error that is charged only if some rounding is inexact. *)
  Lemma charged {A} (inexact : A -> bool) (weight : A -> Z) (l : list A) (any : bool) n x :
    Rabs (x * T) <= sum_of (fun a => IZR (b2z (inexact a)) * IZR (weight a)) l ->
    (any = false -> existsb inexact l = false) ->
    sum_of (fun a => IZR (b2z (inexact a)) * IZR (weight a)) l <= IZR n ->
    Rabs x <= IZR (if any then up n b else 0).
  Proof.
    intros H None N. destruct any; [apply below_up; lra|]. specialize (None eq_refl).
    replace (sum_of _ l) with 0 in H; [pose proof (two_pos b Hb); cases; nra|]. clear - None.
    induction l as [|a l IH]; [easy|]. apply orb_false_elim in None as [E None]. simpl. rewrite E, <- IH by easy. simpl.
    lra.
  Qed.

  Lemma sum_of_minus {A} k (f g : A -> R) l : (sum_of f l - sum_of g l) * k = sum_of (fun a => (f a - g a) * k) l.
  Proof. induction l; simpl; lra. Qed.

  Definition parts_sound (parts : list part) := forall p, In p parts -> estimates (known p) (value (named_by p)).

  (** If the row is [doubtful], x may stray from the combination by a last place of each atom's magnitude. *)
  Lemma mix_near sizes limits doubtful parts x : parts_sound parts ->
    Rabs ((T * x - sum_of (fun p => IZR (qdown (snd p) b) * value (named_by p)) parts) * T)
      <= sum_of (fun p => IZR (b2z (doubtful || qloses (snd p) b)) * IZR (magnitude (known p))) parts ->
    estimates (mix sizes limits doubtful parts) x.
  Proof.
    intros Parts Near. apply estimate_by_sound. pose proof (two_pos b Hb) as Pos. rewrite !plus_IZR.
    set (exact := weighted parts). set (middle := sum_of (fun p => IZR (qdown (snd p) b) * value (named_by p)) parts).
    set (computed := sum_of (fun t => IZR (snd t) / T * variable_value (fst t)) exact).
    assert (Computed : computed * T = form_value exact).
    { unfold computed. rewrite Rmult_comm, <- sum_of_scale. apply sum_of_eq. intros. field. lra. }
    replace (_ * T - _) with ((middle - computed) + (T * x - middle) + (computed - form_value (round_form exact)))
      by lra.
    repeat (eapply Rle_trans; [apply Rabs_triang|apply Rplus_le_compat]).
    - apply below_up. replace (_ * T) with ((T * middle - computed * T) * 1) by lra. rewrite Computed.
      unfold exact, middle. rewrite weighted_value, <- sum_of_scale, sum_of_minus, total_of_real.
      apply sum_of_abs_le. intros p [E _]%Parts. rewrite mult_IZR, abs_IZR.
      replace (_ * 1) with (IZR (qdown (snd p) b) * (value (named_by p) * T - form_value (shape (known p)))) by lra.
      apply abs_mul_le; [lra|easy].
    - apply (charged (fun p => doubtful || qloses (snd p) b) (fun p => magnitude (known p)) parts); [easy| |].
      + now intros [-> ?]%orb_false_elim.
      + rewrite max_IZR, total_of_real. eapply Rle_trans; [|apply Rmax_r]. apply sum_of_le. intros p [_ M]%Parts.
        pose proof (Rabs_pos (value (named_by p) * T)). pose proof (b2z_range (doubtful || qloses (snd p) b)). nra.
    - apply (charged (fun t => loses (snd t) b) (fun t => Z.abs (snd (fst t))) exact); [|easy|].
      + unfold computed. rewrite round_form_value, sum_of_minus. apply sum_of_abs_le. intros [v c] _. cbn [fst snd].
        replace (_ * T) with ((IZR c / T - IZR (down c b)) * (variable_value v * T)) by lra.
        rewrite abs_IZR. apply abs_mul_le; [|apply variable_limit]. pose proof (down_spec c b Hb).
        assert (IZR c / T * T = IZR c) by (field; lra). pose proof (b2z_range (loses c b)). apply abs_le. split; nra.
      + rewrite max_IZR, total_of_real. eapply Rle_trans; [|apply Rmax_r]. apply sum_of_le. intros. rewrite mult_IZR.
        lra.
  Qed.

  Theorem mix_sound sizes limits parts : parts_sound parts ->
    estimates (mix sizes limits false parts) (sum_of (fun p => Q2R (snd p) * value (named_by p)) parts).
  Proof.
    intros Parts. apply mix_near; [easy|]. rewrite <- sum_of_scale, sum_of_minus. apply sum_of_abs_le.
    intros p [_ M]%Parts.
    replace (_ * T) with ((Q2R (snd p) * T - IZR (qdown (snd p) b)) * (value (named_by p) * T)) by lra.
    apply abs_mul_le; [|easy]. pose proof (qdown_spec (snd p) b Hb). apply abs_le. simpl. lra.
  Qed.
End Estimates.
