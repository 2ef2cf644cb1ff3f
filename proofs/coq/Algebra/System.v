(** What the atoms mean in a state, which of them exist in a region, and what each equals.

    A unit whose slope is uncertain has the slope least + (most - least) u, with u in [0, 1]. Its sign is
    s = 2 u - 1, and d = u w. For a ReLU, u is 0 or 1, and d = e. *)

From Lip Require Export Algebra.Polynomials.

Definition the_one : atom := Atom Unit 0 0.

(** A linear combination of atoms. *)
Definition summands := list (atom * Q).

Section System.
  Variables (P : problem) (G : goal) (X : region).

  Definition uncertain (k i : nat) : bool := (least (X k i) <? most (X k i))%Z.
  Definition is_free (i : nat) : bool := if fixed G i then false else true.

  Definition present (a : atom) : bool :=
    match a with
    | Unknown _ | Atom Rest _ _ => false
    | Atom Unit _ _ => true
    | Atom Kt _ i => (i <? dimension P)%nat
    | Atom (Ko | Ky) _ i => (i <? count G)%nat
    | Atom c k i =>
        (k <=? depth P)%nat && (i <? width P k)%nat &&
        match c with
        | Kx => (k =? 0)%nat && ranged P k i
        | Kz => (0 <? k)%nat && ranged P k i
        | Ka => ranged P k i
        | Kw => (0 <? k)%nat
        | Ks | Kd => uncertain k i
        | _ => true
        end
    end.

  Definition number_of (n : Z) : Q := fixed_point n (bits P).
  Definition over (c : kind) (k : nat) (r : row) : summands := map (fun p => (Atom c k (fst p), snd p)) r.
  Definition without_zeros (l : summands) : summands := filter (fun p => negb (qzero (snd p))) l.

  (** A unit with an irrational weight or bias has no equation. *)
  Definition exactly (k i : nat) (f : row -> summands) : option summands :=
    let r := weight P k i in if all_exact r && is_exact (bias P k i) then Some (f (rational_row r)) else None.

  (** What an atom equals, exactly, in terms of the atoms just before it. *)
  Definition definition (a : atom) : option summands :=
    match a with
    | Atom Kt _ i => match fixed G i with Some v => Some [(the_one, inject_Z v)] | None => None end
    | Atom Ko _ r => Some (map (fun i => (Atom Ke (depth P) i, inject_Z (goal_row G r i))) (seq 0 (width P (depth P))))
    | Atom Ke O i => exactly 0 i (over Kt 0)
    | Atom Ke k i =>
        Some [(Atom Kw k i, number_of (least (X k i))); (Atom Kd k i, number_of (most (X k i) - least (X k i)))]
    | Atom Kw (S k) i => exactly (S k) i (over Ke k)
    | Atom Kz (S k) i => exactly (S k) i (fun r => (the_one, rational (bias P (S k) i)) :: over Ka k r)
    | Atom Ka O i =>
        let r := X O i in
        Some [(the_one, number_of (low r + high r) * (1 # 2))%Q; (Atom Kx 0 i, number_of (high r - low r) * (1 # 2))%Q]
    | Atom Ka k i =>
        if smooth P k i then None else if uncertain k i then None else Some [(Atom Kz k i, number_of (least (X k i)))]
    | _ => None
    end.

  Variables (s : state) (rest : R).

  Definition output (r : nat) : R := row_value P G (se s (depth P)) r.

  Definition share (k i : nat) : R :=
    (slope s k i * two (bits P) - IZR (least (X k i))) / (IZR (most (X k i)) - IZR (least (X k i))).

  Definition value (a : atom) : R :=
    match a with
    | Atom Unit _ _ => 1
    | Atom Kt _ i => st s i
    | Atom Kx k i =>
        (2 * sz s k i * two (bits P) - IZR (low (X k i)) - IZR (high (X k i))) /
          (IZR (high (X k i)) - IZR (low (X k i)))
    | Atom Kz k i => sz s k i
    | Atom Ka k i => sa s k i
    | Atom Kw k i => sw s k i
    | Atom Ke k i => se s k i
    | Atom Kd k i => share k i * sw s k i
    | Atom Ks k i => 2 * share k i - 1
    | Atom Ko _ r => output r
    | Atom Ky _ r => if Rle_dec 0 (output r) then 1 else -1
    | Atom Rest _ _ => rest
    | Unknown _ => 0
    end.

  Definition combined (l : summands) : R := sum_of (fun p => Q2R (snd p) * value (fst p)) l.

  Lemma combined_without_zeros l : combined (without_zeros l) = combined l.
  Proof.
    unfold combined. induction l as [|p l IH]; simpl; [easy|].
    destruct qzero eqn:E; simpl; rewrite IH, ?(qzero_real _ E); lra.
  Qed.

  Lemma combined_over c k r : combined (over c k r) = dot r (fun j => value (Atom c k j)).
  Proof.
    unfold combined. induction r as [|[j q] r IH]; [easy|]. cbn [over map sum_of dot fst snd]. now rewrite <- IH.
  Qed.

  Hypotheses (WF : well_formed P) (L : lies_in P G X s).

  Lemma bits_nonneg : (0 <= bits P)%Z.
  Proof. pose proof (bits_large P WF). lia. Qed.

  Lemma number_of_real n : Q2R (number_of n) * two (bits P) = IZR n.
  Proof.
    unfold number_of. rewrite fixed_point_real by apply bits_nonneg. pose proof (two_pos _ bits_nonneg). field. lra.
  Qed.

  Lemma present_unit k i b : (k <=? depth P)%nat && (i <? width P k)%nat && b = true -> is_unit P k i /\ b = true.
  Proof. now intros [[?%Nat.leb_le ?%Nat.ltb_lt]%andb_prop ?]%andb_prop. Qed.

  (** All that the constraints need to know about a unit. *)
  Lemma phases k i : is_unit P k i -> smooth P k i = None ->
    slope s k i = 1 /\ sa s k i = sz s k i /\ se s k i = sw s k i /\ (relu P k i = true -> 0 <= sz s k i) \/
    slope s k i = 0 /\ sa s k i = 0 /\ se s k i = 0 /\ sz s k i <= 0 /\ relu P k i = true.
  Proof.
    intros U N. rewrite (a_sloped _ _ _ _ L), (e_sloped _ _ _ _ L) by easy.
    pose proof (slope_phase _ _ _ _ L k i U N) as H.
    destruct (relu P k i); [destruct H as [[-> ?]|[-> ?]]; [left|right]|rewrite H; left]; repeat split; easy || lra.
  Qed.

  Lemma share_range k i : is_unit P k i -> 0 <= share k i <= 1 /\
    slope s k i * two (bits P) = IZR (least (X k i)) + (IZR (most (X k i)) - IZR (least (X k i))) * share k i.
  Proof.
    intros R%(slope_range _ _ _ _ L). unfold share. set (l := IZR (least _)) in *. set (m := IZR (most _)) in *.
    destruct (Req_dec l m); [replace (_ * _ - l) with 0 by lra; lra|]. set (x := _ / _).
    assert (x * (m - l) = slope s k i * two (bits P) - l) by (unfold x; field; lra). assert (0 < m - l) by lra.
    repeat split; nra.
  Qed.

  Lemma relu_share k i : is_unit P k i -> uncertain k i = true -> relu P k i = true -> share k i = slope s k i.
  Proof.
    unfold uncertain, share. intros U ?%Z.ltb_lt N%(relu_plain _ _ _ WF). pose proof (two_pos _ bits_nonneg).
    assert (least (X k i) = 0%Z /\ most (X k i) = one P) as [-> ->]
      by (destruct (slope_shape _ _ _ _ L k i U N); intuition lia).
    rewrite one_real by easy. field. lra.
  Qed.

  Lemma exactly_sound k i f l v : exactly k i f = Some l -> exists r, l = f r /\ dot r v = wdot (weight P k i) v /\
    Q2R (rational (bias P k i)) = real_value (bias P k i).
  Proof.
    unfold exactly. destruct (_ && _) eqn:E; intros [= <-]. apply andb_prop in E as [].
    exists (rational_row (weight P k i)). auto using rational_row_real, rational_real.
  Qed.

  Lemma certain_slope k i : is_unit P k i -> uncertain k i = false ->
    slope s k i = Q2R (number_of (least (X k i))) /\ most (X k i) = least (X k i).
  Proof.
    unfold uncertain. intros U H%Z.ltb_ge%IZR_le. pose proof (slope_range _ _ _ _ L k i U).
    pose proof (number_of_real (least (X k i))). pose proof (two_pos _ bits_nonneg). split; [nra|apply eq_IZR; lra].
  Qed.

  Lemma centred k i : is_unit P k i -> ranged P k i = true ->
    let (l, h) := (IZR (low (X k i)), IZR (high (X k i))) in
    -1 <= value (Atom Kx k i) <= 1 /\ 2 * sz s k i * two (bits P) = l + h + (h - l) * value (Atom Kx k i).
  Proof.
    intros U R. pose proof (z_range _ _ _ _ L k i U R) as Z. cbn [value].
    set (l := IZR (low _)) in *. set (h := IZR (high _)) in *. destruct (Req_dec l h).
    - replace (2 * _ * _ - l - h) with 0 by lra. unfold Rdiv. rewrite Rmult_0_l. lra.
    - set (x := _ / _). assert (x * (h - l) = 2 * sz s k i * two (bits P) - l - h) by (unfold x; field; lra).
      assert (0 < h - l) by lra. repeat split; nra.
  Qed.

  Lemma within_one c k i : c = Kt \/ c = Kx \/ c = Ks \/ c = Ky \/ c = Unit ->
    present (Atom c k i) = true -> -1 <= value (Atom c k i) <= 1.
  Proof.
    intros [->|[->|[->|[->| ->]]]]; cbn [present].
    - intros H%Nat.ltb_lt. apply abs_le. eapply Rle_trans; [now apply norm_entry, H|apply (in_ball _ _ _ _ L)].
    - intros [U [_ R]%andb_prop]%present_unit. now apply centred.
    - intros [U _]%present_unit. simpl. destruct (share_range k i U); lra.
    - simpl. destruct Rle_dec; lra.
    - simpl. lra.
  Qed.

  Theorem definition_sound a l : present a = true -> definition a = Some l -> value a = combined l.
  Proof.
    pose proof (two_pos _ bits_nonneg) as T.
    destruct a as [[] k i|]; try easy; cbn [present definition].
    - intros [U R]%present_unit. destruct k.
      + intros [= <-]. destruct (centred 0 i U R) as [_ C]. unfold combined. cbn [sum_of fst snd].
        set (x := value (Atom Kx 0 i)) in *. cbn [value the_one].
        destruct (phases 0 i U (inputs_plain P i WF)) as [(_ & -> & _)|(_ & _ & _ & _ & F)];
          [|now rewrite inputs_straight in F].
        apply Rmult_eq_reg_r with (two (bits P)); [|lra]. rewrite !Q2R_mult.
        pose proof (number_of_real (low (X 0%nat i) + high (X 0%nat i))) as A.
        pose proof (number_of_real (high (X 0%nat i) - low (X 0%nat i))) as B. autorewrite with real in A, B.
        rewrite <- A, <- B in C. replace (Q2R (1 # 2)) with (/ 2) by (unfold Q2R; simpl; lra). lra.
      + destruct smooth eqn:N; [easy|]. destruct uncertain eqn:E; intros [= <-].
        destruct (certain_slope _ _ U E) as [S _].
        unfold combined. cbn [sum_of fst snd value]. rewrite (a_sloped _ _ _ _ L), S by easy. lra.
    - intros I%Nat.ltb_lt. destruct (fixed G i) eqn:F; intros [= <-]. unfold combined. simpl.
      rewrite Q2R_inject, (proj2 (in_ball _ _ _ _ L) _ _ I F). lra.
    - intros [U [_ R]%andb_prop]%present_unit. destruct k; [easy|].
      intros (r & -> & W & B)%(exactly_sound _ _ _ _ (sa s k)).
      unfold combined. cbn [sum_of]. fold (combined (over Ka k r)). rewrite combined_over. simpl.
      rewrite (z_affine _ _ _ _ L) by eauto using ranged_biases. change (fun j => sa s k j) with (sa s k). lra.
    - intros [U _]%present_unit. destruct k; [easy|]. intros (r & -> & W & _)%(exactly_sound _ _ _ _ (se s k)).
      rewrite combined_over. cbn [value]. now rewrite (w_linear _ _ _ _ L).
    - intros [U _]%present_unit. destruct k.
      + intros (r & -> & W & _)%(exactly_sound _ _ _ _ (st s)). rewrite combined_over. cbn [value].
        destruct (phases 0 i U (inputs_plain P i WF)) as [(_ & _ & -> & _)|(_ & _ & _ & _ & F)];
          [now rewrite (w_linear _ _ _ _ L)|now rewrite inputs_straight in F].
      + intros [= <-]. unfold combined. cbn [sum_of fst snd value]. rewrite (e_sloped _ _ _ _ L) by easy.
        destruct (share_range _ _ U) as [_ E]. rewrite <- minus_IZR, <- !number_of_real in E.
        apply Rmult_eq_reg_r with (two (bits P)); [|lra]. apply (f_equal (Rmult (sw s (S k) i))) in E. lra.
    - intros _ [= <-]. unfold combined. rewrite sum_of_map, sum_of_seq. apply sum_ext. intros. simpl.
      now rewrite Q2R_inject.
  Qed.
End System.
