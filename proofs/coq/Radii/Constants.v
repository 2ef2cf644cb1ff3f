(** From an embedded Lipschitz claim to constants of the margins between classes: the counterpart of constants.py. *)

From Lip Require Export Values.Promises Base.Equality Base.Lengths Rules.Convexity.

Section Constants.
  Variables (net : network) (kind : norm_kind) (box : list interval) (ball : option (list Q * Q)).

  Definition in_scope (x : vector) : Prop :=
    in_box box x /\ forall centre radius, ball = Some (centre, radius) -> apart net kind (reals centre) x <= Q2R radius.

  (** The claim is about all pairs of the domain, in the plain norm. *)
  Definition covers_scope (c : claim) : bool :=
    inside box (hull c) && (if same_norm (input_norm c) kind then true else false)
    && (if same_rows (weighting c) (identity (inputs net)) then true else false)
    && (if list_eq_dec Nat.eq_dec (varying c) (seq 0 (inputs net)) then true else false)
    && (if around c then if same_ball (around c) ball then true else false else true).

  Definition times_row (s : Z) (r : zrow) : row := map (fun p => (fst p, inject_Z (s * snd p))) r.

  Definition squared_dual (k : norm_kind) (r : zrow) : Z :=
    let n := output_count net in
    match k with
    | L2 => zsum n (fun j => let v := entry r j in v * v)
    | _ => let v := znorm (dual_kind k) n (entry r) in v * v
    end%Z.

  (** A claim about all outputs serves every row, by Hölder's inequality. Any other serves its own row, up to
      the sign. *)
  Definition constants_of (c : claim) : zrow -> option Q :=
    let square := (upper c * upper c)%Q in
    if same_rows (outputs c) (identity (output_count net))
    then fun r => Some (inject_Z (squared_dual (output_norm c) r) * square)%Q
    else fun r => if same_rows (outputs c) [times_row 1 r] then Some square
                  else if same_rows (outputs c) [times_row (-1) r] then Some square else None.

  Lemma dual_squared k r v : of_outputs net r ->
    rdot r v * rdot r v <= IZR (squared_dual k r) * (norm k (output_count net) v * norm k (output_count net) v).
  Proof.
    intros A. set (n := output_count net) in *. set (d := norm (dual_kind k) n (fun j => IZR (entry r j))).
    assert (D : 0 <= d) by apply norm_nonneg. pose proof (norm_nonneg k n v).
    assert (Up : forall w, rdot r w <= d * norm k n w) by (intros; rewrite (rdot_dense n _ _ _ A); apply hoelder).
    pose proof (Up v). pose proof (Up (fun j => -1 * v j)) as Down. rewrite rdot_scale in Down.
    assert (norm k n (fun j => -1 * v j) <= norm k n v).
    { rewrite <- (Rmult_1_l (norm k n v)). apply norm_dominated; intros; cases; lra. }
    assert (Square : d * d <= IZR (squared_dual k r)).
    { assert (d <= 1 * IZR (znorm (dual_kind k) n (entry r))) by (apply znorm_above; intros; lra).
      unfold squared_dual. fold n. destruct k; try (rewrite mult_IZR; nra). unfold d. cbn [dual_kind norm].
      rewrite sqrt_sqrt, zsum_real by apply squares_nonneg. apply sum_le. intros. rewrite mult_IZR. lra. }
    apply Rle_trans with ((d * norm k n v) * (d * norm k n v)); [assert (- (d * norm k n v) <= rdot r v) by nra|]; nra.
  Qed.

  Theorem constants_true c : biases_known net = true -> upper_bound_holds net c -> covers_scope c = true ->
    true_constants net kind in_scope (constants_of c).
  Proof.
    unfold covers_scope. intros Known Holds Covers r s x y H A X Y Same.
    destruct (inside box (hull c)) eqn:Inside, same_norm as [Kind|], same_rows as [W|], list_eq_dec as [V|]; try easy.
    assert (Distance : forall p q, distance c q p = apart net kind p q)
      by (intros; unfold distance; now rewrite Kind, W, identity_norm).
    assert (Domain : forall p, in_scope p -> in_domain c (hull c :: union c) p).
    { intros p [B Ball]. split; [exists (hull c); eauto using inside_sound with datatypes|]. intros centre radius E.
      rewrite Distance. apply Ball. destruct (same_ball (around c) ball); [congruence|now rewrite E in Covers]. }
    destruct (Holds _ y x (fun _ _ _ => eq_refl)) as [_ Bound].
    { do 2 (split; [auto|]). intros i. rewrite V, in_seq. intros ?. apply Same. lia. }
    rewrite Distance in Bound. unfold change in Bound. fold (function_of net x) (function_of net y) in Bound.
    set (v := minus (function_of net y) _) in Bound. intros change.
    replace change with (rdot r v) by (unfold change, v, minus; clear; induction r as [|[]]; simpl; lra).
    assert (Square : forall a, 0 <= a <= Q2R (upper c) * apart net kind x y ->
              a * a <= Q2R (upper c * upper c) * (apart net kind x y * apart net kind x y))
      by (intros; rewrite Q2R_mult; nra).
    specialize (Square _ (conj (norm_nonneg _ _ _) Bound)). clear Bound Covers. unfold constants_of in H.
    assert (Single : forall z, outputs c = [times_row z r] -> (z * z = 1)%Z -> Some (upper c * upper c)%Q = Some s ->
              rdot r v * rdot r v <= Q2R s * (apart net kind x y * apart net kind x y)).
    { intros z E One%(f_equal IZR) [= <-]. eapply Rle_trans; [|apply Square]. rewrite E, norm_single, <- Rabs_mult.
      eapply Rle_trans; [|apply Rle_abs]. unfold apply. cbn [nth]. rewrite mult_IZR in One.
      replace (dot _ v) with (IZR z * rdot r v); [rewrite <- (Rmult_1_l (_ * rdot r v)), <- One; lra|].
      clear. unfold times_row. induction r as [|[] r IH]; simpl; rewrite <- ?IH, ?Q2R_inject, ?mult_IZR; lra. }
    destruct (same_rows (outputs c) (identity _)) as [E|].
    - injection H as <-. rewrite E, identity_norm in Square.
      eapply Rle_trans; [now apply (dual_squared (output_norm c))|].
      rewrite (Q2R_mult (inject_Z _)), Q2R_inject, (Rmult_assoc (IZR _)). apply Rmult_le_compat_l; [|easy].
      unfold squared_dual. destruct (output_norm c); try (apply IZR_le; nia). rewrite zsum_real. apply sum_nonneg.
      intros. apply IZR_le. nia.
    - do 2 (destruct same_rows as [E|]; [now apply (Single _ E)|]). easy.
  Qed.
End Constants.
