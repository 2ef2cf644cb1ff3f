(** Products: the counterpart of second_order/products.py.

    If the next layer takes only the difference of two squares u and v, they become *factors*, with the pre-activations
    u - v and u + v. Their outputs add up to the product, and the slope of each is its partner's pre-activation. *)

From Lip Require Export Cells.Forms.

(** Whether a unit is the second of its pair, and its partner. *)
Definition roles := nat -> option (bool * nat).

Definition partner (role : roles) (i : nat) : nat := match role i with Some (_, j) => j | None => i end.
Definition flip (role : roles) (i : nat) : Z := match role i with Some (true, _) => -1 | _ => 1 end.

Definition zmix (role : roles) (v : nat -> Z) (i : nat) : Z :=
  match role i with Some (second, j) => if second then v j + v i else v i - v j | None => v i end.

Definition mix (role : roles) (v : vector) : vector := fun i =>
  match role i with Some (second, j) => if second then v j + v i else v i - v j | None => v i end.

Fixpoint same_terms (a b : list (Q * Q)) : bool :=
  match a, b with
  | [], [] => true
  | (p, q) :: a, (p', q') :: b => Qeq_bool p p' && Qeq_bool q q' && same_terms a b
  | _, _ => false
  end.

Definition opposite (a b : real) : bool :=
  match a, b with
  | Exact p, Exact q => Qeq_bool p (- q)
  | Surd p s, Surd q t => Qeq_bool p (- q) && same_terms s t
  | _, _ => false
  end.

Definition weight_at (r : wrow) (j : nat) : real :=
  match find (fun p => fst p =? j)%nat r with Some p => snd p | None => Exact 0 end.

Section Chain.
  Variables (P : problem) (role : nat -> roles).

  Definition has_pairs (k : nat) : bool := some (width P k) (fun i => if role k i then true else false).
  Definition role_before (k : nat) : roles := match k with O => fun _ => None | S k => role k end.

  Definition paired (k : nat) : bool :=
    every (width P k) (fun i =>
      match role k i, smooth P k i with
      | None, _ => true
      | Some (second, j), Some Square =>
          (j <? width P k)%nat && match role k j with Some (other, l) => xorb second other && (l =? i)%nat | None =>
            false end
      | _, _ => false
      end).

  Definition takes_differences (k : nat) : bool :=
    negb (has_pairs k) || every (width P (S k)) (fun i =>
      let r := weight P (S k) i in
      forallb (fun p => match role k (fst p) with
                        | Some (_, j) => opposite (weight_at r (fst p)) (weight_at r j)
                        | None => true
                        end) r).

  Definition valid_pairs : bool := every (S (depth P)) paired && every (depth P) takes_differences.

  (** [fine] has two more bits. So a sum of two of its rows is off by at most 1/2, and rounding adds at most 1/2. *)
  Definition combined (k : nat) (fine : affine) : affine :=
    let (n, m) := (fan_in P k, width P k) in
    let entries := memo m (fun i => scattered n (mweight fine i)) in
    let rows := memo m (fun i => nonzeros n (fun j =>
      down (zmix (role k) (fun l => entries l j) i * flip (role_before k) j + 2) 2)) in
    {| mweight := pack m rows; mabs := pack m (fun i => absolute (rows i));
       mbias := memo m (fun i => down (zmix (role k) (mbias fine) i + 2) 2); inexact _ := true |}.

  Definition rewritten : nat -> affine :=
    let changed k := has_pairs k || match k with O => false | S k => has_pairs k end in
    let fine := if some (S (depth P)) has_pairs then rounded P (bits P + 2) else maps P in
    memo (S (depth P)) (fun k => if changed k then combined k (fine k) else maps P k).

  Definition new_weights (k : nat) : nat -> vector :=
    fun i j => mix (role k) (fun l => weights P k l j) i * IZR (flip (role_before k) j).

  Definition new_biases (k : nat) : vector := mix (role k) (fun i => real_value (bias P k i)).
End Chain.

Lemma opposite_real a b : opposite a b = true -> real_value a = - real_value b.
Proof.
  destruct a as [p|p s], b as [q|q t]; try easy; cbn [opposite real_value].
  - intros ->%Qeq_bool_eq%Qeq_eqR. apply Q2R_opp.
  - intros [->%Qeq_bool_eq%Qeq_eqR Same]%andb_prop. rewrite Q2R_opp, <- Ropp_mult_distr_l. do 2 f_equal. revert t Same.
    induction s as [|[] s IH]; intros [|[] t]; try easy. simpl.
    now intros [[->%Qeq_bool_eq%Qeq_eqR ->%Qeq_bool_eq%Qeq_eqR]%andb_prop ->%IH]%andb_prop.
Qed.

Lemma weight_at_real n r j : forall first, ascending first n r = true ->
  coefficients r j = real_value (weight_at r j) /\ ((j < first)%nat \/ ~ In j (map fst r) -> coefficients r j = 0).
Proof.
  unfold coefficients, weight_at. induction r as [|[l c] r IH]; intros first A; simpl; [now rewrite Q2R_zero|].
  apply ascending_cons in A as [? [E Zero]%IH]. destruct (Nat.eqb_spec l j) as [->|]; simpl.
  - rewrite Zero by lia. split; [lra|intuition lia].
  - split; [lra|]. intros. rewrite Zero; [lra|intuition lia].
Qed.

Lemma sum_involution n p f : (forall i, (i < n)%nat -> (p i < n)%nat /\ p (p i) = i) -> sum n (fun i => f (p i))
  = sum n f.
Proof.
  intros H. transitivity (sum n (fun i => sum n (fun j => if (p i =? j)%nat then f j else 0))).
  - apply sum_ext. intros i [I _]%H. rewrite (sum_single _ _ _ I), Nat.eqb_refl; [easy|].
    now intros j _ ->%not_eq_sym%Nat.eqb_neq.
  - rewrite sum_swap. apply sum_ext. intros j [J E]%H. rewrite (sum_single _ _ _ J), E, Nat.eqb_refl; [easy|].
    intros i [_ I]%H N. destruct (Nat.eqb_spec (p i) j); congruence.
Qed.

Lemma square_slope z s : is_slope Square z s -> s = 2 * z.
Proof.
  assert (D : forall side, side = 1 \/ side = -1 -> one_sided (curve_value Square) z side (2 * z)).
  { intros side Side eps E. exists eps. split; [easy|]. intros h H. simpl. apply abs_le.
    destruct Side as [-> | ->]; nra. }
  intros [H|H]; apply (one_sided_unique _ _ _ _ _) with (2 := H); auto.
Qed.

Lemma no_roles P : valid_pairs P (fun _ _ => None) = true.
Proof.
  apply andb_true_intro. split; apply every_true; intros k _; [now apply every_true|].
  unfold takes_differences, has_pairs. now rewrite (proj2 (some_false _ _)).
Qed.

Section Sound.
  Variables (P : problem) (role : nat -> roles).
  Hypotheses (WF : well_formed P) (Valid : valid_pairs P role = true).
  Let Bits : (0 <= bits P)%Z. Proof. destruct WF. lia. Qed.

  Lemma pair_spec k i second j : is_unit P k i -> role k i = Some (second, j) ->
    (j < width P k)%nat /\ role k j = Some (negb second, i) /\ smooth P k i = Some Square.
  Proof.
    intros [K I] E. apply andb_prop in Valid as [A _]. rewrite every_true in A. specialize (A k ltac:(lia)).
    unfold paired in A. rewrite every_true in A. specialize (A i I). rewrite E in A.
    destruct (smooth P k i) as [[]|]; try easy. apply andb_prop in A as [?%Nat.ltb_lt A].
    destruct (role k j) as [[other l]|]; [|easy]. apply andb_prop in A as [? ->%Nat.eqb_eq]. now destruct second, other.
  Qed.

  Lemma ends_unpaired k i : is_unit P k i -> k = O \/ k = depth P -> role k i = None.
  Proof.
    intros U End. destruct (role k i) as [[]|] eqn:E; [|easy].
    apply pair_spec in E as (_ & _ & E%smooth_hidden); intuition.
  Qed.

  Lemma no_pairs k i : has_pairs P role k = false -> (i < width P k)%nat -> role k i = None.
  Proof. intros N I. generalize (proj1 (some_false _ _) N i I). now destruct (role k i). Qed.

  Lemma columns_opposite k i l second j : is_unit P (S k) i -> (l < width P k)%nat -> role k l = Some (second, j) ->
    weights P (S k) i j = - weights P (S k) i l.
  Proof.
    intros [K I] Hl E. destruct (pair_spec k l second j) as (J & Back & _); [split; lia|easy|].
    apply andb_prop in Valid as [_ A]. rewrite every_true in A.
    destruct (orb_prop _ _ (A k K)) as [N%negb_true_iff|Rows]; [now rewrite no_pairs in E|]. rewrite every_true in Rows.
    specialize (Rows i I). cbv zeta in Rows. rewrite forallb_forall in Rows. unfold weights.
    pose proof (fun j => weight_at_real _ _ j _ (rows_ascend P WF _ _ (conj K I))) as At.
    set (r := weight P (S k) i) in *.
    destruct (in_dec Nat.eq_dec l (map fst r)) as [(p & <- & O%Rows)%in_map_iff|];
      [rewrite E in O|destruct (in_dec Nat.eq_dec j (map fst r)) as [(p & <- & O%Rows)%in_map_iff|];
        [rewrite Back in O|]].
    1, 2: apply opposite_real in O; rewrite !(proj1 (At _)); lra.
    rewrite !(proj2 (At _)) by auto. lra.
  Qed.

  (** The new outputs y stand for the old ones x, if each pair's add up to the difference. *)
  Definition stands_for (k : nat) (y x : vector) : Prop := forall i, (i < width P k)%nat ->
    match role k i with Some (second, j) => y i + y j = if second then x j - x i else x i - x j | None => y i = x i end.

  Theorem rewriting_keeps k i y x : is_unit P (S k) i -> stands_for k y x ->
    times_matrix (width P k) (new_weights P role (S k)) y i = mix (role (S k)) (fun l => wdot (weight P (S k) l) x) i.
  Proof.
    intros U Stands. assert (Unit : forall l, (l < width P k)%nat -> is_unit P k l) by (unfold is_unit in *; lia).
    assert (Row : forall l, (l < width P (S k))%nat ->
      wdot (weight P (S k) l) x = sum (width P k) (fun j => weights P (S k) l j * IZR (flip (role k) j) * y j)).
    { intros l Hl. pose proof (conj (proj1 U) Hl) as Ul. rewrite (wdot_dense _ _ _ _ (rows_ascend P WF _ _ Ul)).
      set (d j := weights P (S k) l j * (IZR (flip (role k) j) * y j - x j)).
      assert (Zero : sum (width P k) (fun j => d (partner (role k) j)) = - sum (width P k) d).
      { rewrite <- sum_opp. apply sum_ext. intros j J. specialize (Stands j J). unfold d, partner, flip.
        destruct (role k j) as [[second j']|] eqn:E; [|rewrite E, Stands; lra].
        destruct (pair_spec _ _ _ _ (Unit j J) E) as (_ & -> & _). rewrite (columns_opposite _ _ _ _ _ Ul J E).
        apply (f_equal (Rmult (weights P (S k) l j))) in Stands. destruct second; simpl; lra. }
      rewrite sum_involution in Zero.
      2: { intros j J. unfold partner. destruct (role k j) as [[second j']|] eqn:E; [|now rewrite E].
           now destruct (pair_spec _ _ _ _ (Unit j J) E) as (? & -> & _). }
      transitivity (sum (width P k) (fun j => weights P (S k) l j * x j) + sum (width P k) d);
        [unfold weights; simpl; lra|].
      unfold d. one_sum. apply sum_ext. intros. lra. }
    unfold times_matrix, new_weights, mix. cbn [role_before]. destruct (role (S k) i) as [[second j]|] eqn:E.
    - destruct (pair_spec _ _ _ _ U E) as [J _]. rewrite !Row by (easy || apply U).
      destruct second; one_sum; apply sum_ext; intros; lra.
    - now rewrite Row by apply U.
  Qed.

  Lemma combined_near k i (x : vector) (fine : nat -> Z) sign : is_unit P k i -> sign = 1%Z \/ sign = (-1)%Z ->
    (forall l, (l < width P k)%nat -> Rabs (two (bits P + 2) * x l - IZR (fine l)) <= 1) ->
    Rabs (two (bits P) * (mix (role k) x i * IZR sign) - IZR (down (zmix (role k) fine i * sign + 2) 2)) <= 1.
  Proof.
    intros U Sign Near. rewrite two_plus in Near by easy.
    pose proof (down_near 2 ltac:(easy) (zmix (role k) fine i * sign + 2)) as D. set (d := down _ _) in *. clearbody d.
    change (two 2) with 4 in *. pose proof (Near i (proj2 U)) as Own. unfold mix, zmix in *.
    destruct (role k i) as [[second j]|] eqn:E; [destruct (pair_spec _ _ _ _ U E) as [Other%Near _], second|];
      autorewrite with real in D; rewrite abs_le in *; destruct Sign as [-> | ->]; lra.
  Qed.

  Theorem rewritten_matches k : (k <= depth P)%nat -> let A := rewritten P role k in
    matches (bits P) (fan_in P k) (width P k) A (new_weights P role k) /\
    forall i, (i < width P k)%nat -> Rabs (new_biases P role k i * two (bits P) - IZR (mbias A i))
      <= IZR (b2z (inexact A i)).
  Proof.
    intros K. unfold rewritten, memo. destruct (_ || _) eqn:Changed; cbv zeta.
    - destruct (some (S (depth P)) _) eqn:Any.
      2: { rewrite some_false in Any. destruct k; rewrite !Any in Changed by lia; easy. }
      assert (Fine : (0 <= bits P + 2)%Z) by lia. unfold matches, combined, memo.
      cbn [mweight mabs mbias inexact row_at b2z].
      split; intros i I.
      + split; [apply nonzeros_ascends|]. split; [easy|]. intros j J. rewrite nonzeros_entry by easy.
        apply combined_near; [easy|unfold flip; destruct (role_before _ _ _) as [[[]]|]; auto|]. intros l Hl.
        rewrite scattered_entry by easy.
        eapply Rle_trans; [now apply (rounded_matches P _ k WF Fine K l Hl)|apply b2z_range].
      + rewrite Rmult_comm, <- (Rmult_1_r (new_biases _ _ _ _)), <- (Z.mul_1_r (zmix _ _ _)).
        apply combined_near; auto; [easy|].
        intros l Hl. rewrite Rmult_comm. eapply Rle_trans; [now apply rounded_bias|apply b2z_range].
    - apply orb_false_elim in Changed as [Own Before]. rewrite (maps_rounded P WF). split; intros i I.
      + destruct (rounded_matches P _ k WF Bits K i I) as (? & ? & Near). repeat split; auto. intros j J.
        unfold new_weights, mix, flip. rewrite no_pairs by easy.
        replace (role_before role k j) with (@None (bool * nat)) by (destruct k; [easy|symmetry; now apply no_pairs]).
        rewrite Rmult_1_r. auto.
      + unfold new_biases, mix. rewrite no_pairs by easy. now apply rounded_bias.
  Qed.
End Sound.
