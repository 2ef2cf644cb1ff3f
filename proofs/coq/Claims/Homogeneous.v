(** From an unbounded domain to a box: the counterpart of [homogenised] in faces.py.

    Multiply each bias of a ReLU network f by one more input, which identity units carry from layer to layer. The
    result g has g(s x, s) = s f(x) for s > 0, and for a small s any two points come to lie in a box. *)

From Lip Require Export Claims.Segments.

Lemma wdot_app r r' v : wdot (r ++ r') v = wdot r v + wdot r' v.
Proof. induction r as [|[]]; simpl; lra. Qed.

Section Homogeneous.
  Variables (net : network) (c : claim).
  Local Notation L := (length (layers net)).
  Local Notation n := (inputs net).

  Definition width_before (k : nat) : nat := match k with O => n | S k => neurons (layer_at net k) end.

  Definition homogeneous_layer (k : nat) : layer :=
    let (old, factor) := (layer_at net k, width_before k) in
    let is_old i := (i <? neurons old)%nat in
    let on_factor b := if Qeq_bool (rational b) 0 then [] else [(factor, b)] in
    {| neurons := if (S k <? L)%nat then S (neurons old) else neurons old;
       incoming i := if is_old i then incoming old i ++ on_factor (offset old i) else [(factor, Exact 1)];
       offset _ := Exact 0;
       applies i := if is_old i then applies old i else Identity |}.

  Definition homogeneous_network : network :=
    Build_network (S n) (map homogeneous_layer (seq 0 L)) true (fun _ _ _ _ => 0%Z).

  Definition homogeneous_ends (e : Z) (ends : interval) : interval :=
    (Some (match fst ends with Some l => if Qle_bool 0 l then 0 else - scale e 1 | None => - scale e 1 end),
     Some (match snd ends with Some h => if Qle_bool h 0 then 0 else scale e 1 | None => scale e 1 end))%Q.

  Definition homogeneous_claim (sizes : nat -> Z) : claim :=
    {| lower := 0; upper := upper c; union := []; around := None;
       hull := map (fun i => if (i <? n)%nat then homogeneous_ends (sizes i) (nth i (hull c) (None, None))
                             else (Some 0%Q, Some 1%Q)) (seq 0 (S n));
       varying := filter (mobile_inputs net c) (seq 0 n);
       weighting := weighting c ++ [[(n, 1%Q)]]; outputs := outputs c;
       input_norm := input_norm c; output_norm := output_norm c |}.

  Definition has_form (k i : nat) : bool :=
    let old := layer_at net k in
    let r := incoming old i in
    (if curve_of (applies old i) then false else true) && is_exact (offset old i) && all_exact r &&
    ascending 0 (width_before k) r.

  Definition homogenised (sizes : json) : result (network * claim) :=
    require (n <=? 64)%nat else "a homogeneous form may have 64 inputs";
    require biases_known net && (0 <? L)%nat && every L (fun k => every (neurons (layer_at net k)) (has_form k))
      else "only a ReLU network with known, rational weights and biases has a homogeneous form";
    require forallb (fun part => inside part (hull c)) (union c) else "a box of the union leaves the hull";
    require forallb (fun i => i <? n)%nat (varying c) && forallb (ascending 0 n) (weighting c)
      else "there is no such input";
    do sizes <- sequence_of n sizes;
    do sizes <- each (integer (-256) 256) sizes;
    Ok (homogeneous_network, homogeneous_claim (of_list 0%Z sizes)).

  (** (s x, s). *)
  Definition lifted (s : R) (x : vector) : vector := fun i => if (i <? n)%nat then s * x i else s.

  Hypothesis Form : forall k i, (k < L)%nat -> (i < neurons (layer_at net k))%nat -> has_form k i = true.

  Lemma homogeneous_at k : (k < L)%nat -> layer_at homogeneous_network k = homogeneous_layer k.
  Proof.
    intros. unfold layer_at. cbn [layers homogeneous_network].
    now rewrite (nth_mapped _ _ _ O), seq_nth by now rewrite ?seq_length.
  Qed.

  Lemma lifted_run b s x : 0 < s -> (forall k i, b k i = real_value (offset (layer_at net k) i)) ->
    forall k, (k <= L)%nat -> let g := run homogeneous_network (fun _ _ => 0) (lifted s x) k in
      (forall i, (i < width_before k)%nat \/ (0 < k /\ k = L)%nat -> g i = s * run net b x k i) /\
      ((k < L)%nat -> g (width_before k) = s).
  Proof.
    intros Pos B. induction k; intros Hk; cbn [run width_before].
    { unfold lifted. rewrite Nat.ltb_irrefl. split; [|easy]. intros i [->%Nat.ltb_lt|]; [easy|lia]. }
    destruct IHk as [Old Factor]; [lia|]. specialize (Factor Hk). rewrite homogeneous_at by easy.
    cbn [homogeneous_layer neurons incoming applies]. split.
    - intros i Hi. destruct (Nat.ltb_spec i (neurons (layer_at net k))) as [Hn|].
      2: { rewrite (proj2 (Nat.ltb_ge (S k) L)), (proj2 (Nat.ltb_ge i _)) by lia. lra. }
      rewrite (proj2 (Nat.ltb_lt i _)) by (destruct (S k <? L)%nat; lia).
      pose proof (Form k i Hk Hn) as [[[Plain Rational%rational_real]%andb_prop _]%andb_prop Asc]%andb_prop.
      replace (wdot (_ ++ _) _ + 0) with (s * (wdot (incoming (layer_at net k) i) (run net b x k) + b k i)).
      { destruct (applies _ _); try easy. simpl. cases; nra. }
      rewrite wdot_app, B, Rmult_plus_distr_l, <- wdot_scale, Rplus_0_r. f_equal.
      + apply wdot_ext. intros p I. symmetry. apply Old. eauto using ascending_in.
      + destruct (qeq_spec (rational (offset (layer_at net k) i)) 0) as [Z|]; cbn [wdot];
          [rewrite <- Rational, Z, Q2R_zero|rewrite Factor]; lra.
    - intros ->%Nat.ltb_lt. rewrite Nat.ltb_irrefl, (proj2 (Nat.ltb_lt _ _)) by lia. cbn [activated wdot real_value].
      rewrite Factor, Q2R_one. lra.
  Qed.

  Lemma lifted_inside sizes s x : 0 < s <= 1 -> (forall i, (i < n)%nat -> s * Rabs (x i) <= power (sizes i)) ->
    in_box (hull c) x -> in_domain (homogeneous_claim sizes) [hull (homogeneous_claim sizes)] (lifted s x).
  Proof.
    intros Hs Small Box. split; [|easy]. eexists. split; [now left|]. intros i. cbn [hull homogeneous_claim].
    destruct (Nat.lt_ge_cases i (S n)); [|now rewrite nth_overflow by now rewrite map_length, seq_length].
    rewrite (nth_mapped _ _ _ O), seq_nth by now rewrite ?seq_length. unfold lifted. cbn [Nat.add].
    destruct (Nat.ltb_spec i n) as [Hi%Small|]; [|split; simpl; autorewrite with real; lra].
    destruct (Box i) as [Lo Hi']. split; cbn [fst snd homogeneous_ends].
    - destruct (fst _) as [l|]; [destruct (qle_spec 0 l)|]; rewrite ?Q2R_opp, ?scale_real; autorewrite with real in *;
        cases; nra.
    - destruct (snd _) as [h|]; [destruct (qle_spec h 0)|]; rewrite ?scale_real; autorewrite with real in *; cases; nra.
  Qed.

  Lemma lifted_distance sizes s x y : 0 < s -> forallb (ascending 0 n) (weighting c) = true ->
    distance (homogeneous_claim sizes) (lifted s x) (lifted s y) <= s * distance c x y.
  Proof.
    intros Pos Asc. unfold distance. cbn [weighting input_norm homogeneous_claim]. rewrite app_length, Nat.add_1_r.
    set (v := apply (_ ++ _) _). apply Rle_trans with (norm (input_norm c) (length (weighting c)) v).
    - assert (Z : v (length (weighting c)) = 0).
      { unfold v, apply, minus, lifted. rewrite nth_middle. cbn [dot]. rewrite Nat.ltb_irrefl. lra. }
      pose proof (norm_nonneg Linf (length (weighting c)) v). clearbody v.
      destruct (input_norm c); cbn [norm sum greatest] in *; rewrite Z, ?Rabs_R0, ?Rmult_0_r, ?Rplus_0_r;
        try apply Rmax_lub; lra.
    - apply norm_scaled; [lra|]. intros i Hi. unfold v, apply. rewrite app_nth1, <- dot_scale by easy. apply dot_ext.
      intros p I. eapply ascending_in, Nat.ltb_lt in I; [|now apply (proj1 (forallb_forall _ _) Asc), nth_In].
      unfold minus, lifted. rewrite I. lra.
  Qed.
End Homogeneous.

Lemma small_factor n (size : vector) x y : (forall i, 0 < size i) ->
  exists s, 0 < s <= 1 /\ forall i, (i < n)%nat -> s * Rabs (x i) <= size i /\ s * Rabs (y i) <= size i.
Proof.
  intros Size. induction n as [|n (s & Hs & Small)]; [exists 1; split; [lra|lia]|]. specialize (Size n).
  pose proof (Rabs_pos (x n)). pose proof (Rabs_pos (y n)). set (r := size n / (Rabs (x n) + Rabs (y n) + 1)).
  assert (size n = r * (Rabs (x n) + Rabs (y n) + 1)) by (unfold r; field; lra). exists (Rmin s r).
  assert (0 < Rmin s r) by (apply Rmin_pos; nra). pose proof (Rmin_l s r). pose proof (Rmin_r s r). split; [lra|].
  intros i ?. pose proof (Rabs_pos (x i)). pose proof (Rabs_pos (y i)).
  destruct (Nat.eq_dec i n) as [->|]; [|destruct (Small i); [lia|]]; split; nra.
Qed.

Theorem homogenised_sound net c sizes net' c' : 0 <= Q2R (upper c) -> homogenised net c sizes = Ok (net', c') ->
  upper_bound_holds net' c' -> upper_bound_holds net c.
Proof.
  intros Upper H Holds b x y Biases (X & Y & Same). step H as _.
  step H as [[Known Deep%Nat.ltb_lt]%andb_prop All]%andb_prop.
  step H as Union. step H as [Range Asc]%andb_prop. step H as ? _. step H as e _. injection H as <- <-.
  assert (Form : forall k i, (k < length (layers net))%nat -> (i < neurons (layer_at net k))%nat ->
    has_form net k i = true)
    by (intros k i Hk; apply every_true, (proj1 (every_true _ _) All k Hk)).
  assert (Hull : forall p, in_domain c (hull c :: union c) p -> in_box (hull c) p).
  { intros p [(part & [<-|I] & W) _]; [easy|]. apply (inside_sound part); [|easy].
    now apply (proj1 (forallb_forall _ _) Union). }
  apply Hull in X, Y. split.
  { intros k i f layer Hi E. unfold layer in *. destruct (Nat.lt_ge_cases k (length (layers net))) as [Hk|].
    - specialize (Form k i Hk Hi). unfold has_form in Form. now rewrite E in Form.
    - unfold layer_at in Hi. now rewrite nth_overflow in Hi. }
  destruct (small_factor (inputs net) (fun i => power (of_list 0%Z e i)) x y) as (s & Hs & Small);
    [auto using power_pos|].
  destruct (Holds (fun _ _ => 0) (lifted net s x) (lifted net s y)) as [_ Bound].
  - intros _ k i. destruct (Nat.lt_ge_cases k (length (layers net))); [rewrite homogeneous_at by easy|
      unfold layer_at; rewrite nth_overflow by (cbn; now rewrite map_length, seq_length)]; symmetry; apply Q2R_zero.
  - split; [|split]; try (apply lifted_inside; auto; apply Small). intros i No. unfold lifted.
    destruct (Nat.ltb_spec i (inputs net)); [|easy]. f_equal. apply Rminus_diag_uniq, (immobile_inputs net c); auto.
    apply not_true_is_false. intros M. apply No, filter_In. rewrite in_seq. auto with arith.
  - pose proof (lifted_distance net c (of_list 0%Z e) s x y (proj1 Hs) Asc) as D.
    cbn [upper homogeneous_claim] in Bound.
    match type of Bound with ?lifted <= _ => enough (C : change net c b x y <= / s * lifted) end.
    { apply (Rmult_le_compat_l s) in C; [|lra]. rewrite <- Rmult_assoc, Rinv_r in C by lra. nra. }
    apply norm_scaled; [apply Rlt_le, Rinv_0_lt_compat, Hs|]. intros i _. unfold apply. rewrite <- dot_scale.
    apply dot_ext.
    intros p _. unfold minus, evaluate. cbn [layers homogeneous_network]. rewrite map_length, seq_length.
    rewrite !(fun x => proj1 (lifted_run net Form b s x (proj1 Hs) (Biases Known) _ (le_n _))) by auto. field. lra.
Qed.
