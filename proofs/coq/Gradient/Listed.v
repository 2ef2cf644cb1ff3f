(** The small network of the listed units: `_extend` and `_narrowed` of gradient.py.

    The covector of a layer is Σ H_p form_p plus a remainder, where H holds the h of the listed units of later layers.
    CROWN through those units bounds any linear form in H. *)

From Lip Require Export Gradient.Covectors.

Record listed := {
  members : nat;
  member_form : nat -> nat -> Z;
  above_members : (nat -> Z) -> Z;
  members_reach : Z;
  remainder : span }.

Section Steps.
  Local Open Scope Z_scope.
  Variable bits : Z.

  Definition none_listed (g : span) : listed := Build_listed 0 (fun _ _ => 0) (fun _ => 0) 0 g.

  Definition narrowed (n : nat) (N : listed) (wanted : nat -> bool) (g : span) : span :=
    narrowed_by bits n wanted g (remainder N) (fun j sign => above_members N (fun p => sign * member_form N p j)).

  (** One more layer of [new] units, whose v is their row of [table] times the H of the [old] ones. *)
  Definition substituted (old new : nat) (C : chords) (table : packed) (reach : Z) (above : (nat -> Z) -> Z)
    (w : nat -> Z) : Z :=
    let own q := w (old + q)%nat in
    let carried := vecmat old new (tilted bits new C own) table in
    lifted new C own + reach + above (zvector old (fun p => w p + down (carried p) bits)).

  (** From g to h. A listed unit's h is all form. Any other that does not pass its forms on is all remainder. *)
  Definition enlist (n : nat) (N : listed) (wanted : nat -> bool) (slopes g h : span) : listed :=
    let unit := Z.shiftl 1 bits in
    let passes := memo n (fun i => (unit <=? bottom slopes i) && (top slopes i <=? unit) && negb (wanted i)) in
    let S := pick n wanted in
    let (old, new) := (members N, chosen S) in
    let at_new X := span_at X (choice S) in
    let rest (side : span -> nat -> Z) i := if wanted i then 0 else if passes i then side (remainder N) i
      else side h i in
    {| members := old + new;
       member_form := join old (fun p => let f := member_form N p in fun i => if passes i then f i else 0)
                               (fun q => set (fun _ => 0) (choice S q) unit);
       above_members :=
         if (new =? 0)%nat then above_members N
         else substituted old new (chords_of bits new (at_new slopes) (at_new g) (at_new (remainder N)))
                (pack_dense new old (fun q p => member_form N p (choice S q))) (members_reach N) (above_members N);
       members_reach := members_reach N + zsum new (extreme (at_new h));
       remainder := {| bottom := rest bottom; top := rest top |} |}.

  (** From h to the g of the layer before. Rounding moves each entry of a form by less than 1. *)
  Definition carry (n m : nat) (A : affine) (N : listed) (error : nat -> Z) : listed :=
    let lost := up (members_reach N) bits in
    {| members := members N;
       member_form := parallel_rows (members N) n (fun p =>
         let exact := vecmat n m (member_form N p) (mweight A) in fun j => down (exact j) bits);
       above_members := above_members N;
       members_reach := members_reach N;
       remainder := image bits n m A (remainder N) (fun j => error j + lost) |}.
End Steps.

Section Sound.
  Variable bits : Z.
  Hypothesis Bits : (0 <= bits)%Z.
  Local Notation u := (two bits).
  Let Positive := two_pos _ Bits.

  Definition formed (N : listed) (H : vector) : vector :=
    fun j => applied (members N) (fun p => member_form N p j) H / u.

  Definition decomposes (n : nat) (N : listed) (x : vector) : Prop := exists H,
    inside n (remainder N) (fun j => x j - formed N H j) /\
    (forall w, applied (members N) w H <= IZR (above_members N w)) /\ mass (members N) H <= IZR (members_reach N).

  Lemma formed_scaled N H j : formed N H j * u = applied (members N) (fun p => member_form N p j) H.
  Proof. unfold formed. field. lra. Qed.

  Lemma none_decomposes n g x : inside n g x -> decomposes n (none_listed g) x.
  Proof. intros I. exists x. unfold formed. cbn. split; [intros j ?%I|split; intros]; lra. Qed.

  Lemma narrowed_inside n N wanted g x : decomposes n N x -> inside n g x -> inside n (narrowed bits n N wanted g) x.
  Proof.
    intros (H & R & Above & _) I. apply (narrowed_by_inside _ Bits _ _ _ _ _ _ (formed N H)); auto. intros j sign _.
    eapply Rle_trans; [right|apply Above]. rewrite Rmult_assoc, formed_scaled. unfold applied. one_sum. apply sum_ext.
    intros. rewrite mult_IZR. lra.
  Qed.

  Lemma substituted_bounds old new C table reach above H h v w :
    (forall w, applied old w H <= IZR (above w)) -> mass old H <= IZR reach -> holds_between bits new C h v ->
    (forall q, (q < new)%nat -> v q * u = applied old (table q) H) ->
    applied (old + new) w (join old H h)
    <= IZR (substituted bits old new C (pack_dense new old table) reach above w).
  Proof.
    intros Above Mass Holds V. unfold substituted, applied at 1. rewrite (sum_join old new (fun p y => IZR (w p) * y)).
    pose proof (substitution _ Bits _ _ _ _ (fun q => w (old + q)%nat) Holds) as B.
    set (mu := tilted _ _ _ _) in *. set (carried := vecmat _ _ _ _). rewrite !plus_IZR.
    eapply Rle_trans; [|apply Rplus_le_compat_l, Above].
    assert (E : applied old carried H = applied new mu v * u).
    { transitivity (sum new (fun q => sum old (fun p => IZR (mu q) * (IZR (table q p) * H p)))).
      - rewrite sum_swap. apply sum_ext. intros p Hp. unfold carried. rewrite vecmat_dense by easy. unfold zinner.
        rewrite zsum_real. one_sum. apply sum_ext. intros. rewrite mult_IZR. lra.
      - unfold applied. rewrite <- sum_scale_r. apply sum_ext. intros. now rewrite Rmult_assoc, V, sum_scale. }
    pose proof (rounded_form _ Bits old carried H) as R%abs_le.
    replace (applied old (zvector _ _) H) with (applied old w H + applied old (fun p => down (carried p) bits) H).
    - unfold applied in *. nra.
    - unfold applied. one_sum. apply sum_ext. intros. rewrite zvector_entry, plus_IZR by easy. lra.
  Qed.

  Lemma enlist_decomposes n N wanted slopes g h s x : decomposes n N x -> inside n slopes (fun i => s i * u) ->
    inside n g x -> inside n h (fun i => s i * x i) ->
    decomposes n (enlist bits n N wanted slopes g h) (fun i => s i * x i).
  Proof.
    intros (H & R & Above & Mass) Slopes G Ih. set (S := pick n wanted).
    assert (In : forall q, (q < chosen S)%nat -> (choice S q < n)%nat) by now intros q []%picked.
    exists (join (members N) H (fun q => s (choice S q) * x (choice S q))). split; [|split].
    - intros j J. set (N' := enlist _ _ _ _ _ _ _). set (H' := join _ _ _).
      set (passes := ((Z.shiftl 1 bits <=? bottom slopes j) && (top slopes j <=? Z.shiftl 1 bits))%Z).
      assert (E : formed N' H' j = if wanted j then s j * x j else if passes then formed N H j else 0).
      { apply Rmult_eq_reg_r with u; [|lra]. rewrite formed_scaled. unfold applied, N', H', enlist, memo.
        cbn [members member_form]. fold S. rewrite sum_split.
        rewrite (sum_ext _ _ (fun p => IZR (if passes && negb (wanted j) then member_form N p j else 0) * H p))
          by (intros; now rewrite !join_left).
        set (f i := IZR (set (fun _ => 0%Z) i (Z.shiftl 1 bits) j) * (s i * x i)).
        rewrite (sum_ext (chosen S) _ (fun q => f (choice S q))) by (intros; now rewrite !join_right).
        fold (sum_over S f). unfold S, f, set. rewrite sum_picked, (sum_single n _ j J), Nat.eqb_refl, shiftl_real.
        - destruct (wanted j), passes; cbn [andb negb]; rewrite ?formed_scaled; [..|unfold applied; lra|];
            rewrite sum_zero; intros; lra.
        - easy.
        - intros i _ ->%not_eq_sym%Nat.eqb_neq. destruct (wanted i); lra. }
      rewrite E. unfold N', enlist, memo. cbn [remainder bottom top]. fold passes. destruct (wanted j); [lra|].
      rewrite andb_true_r. destruct passes eqn:Passes; [|generalize (Ih j J); lra].
      apply andb_prop in Passes as [A%Z.leb_le%IZR_le B%Z.leb_le%IZR_le]. rewrite shiftl_real in A, B by easy.
      specialize (Slopes j J). replace (s j) with 1 by nra. generalize (R j J). lra.
    - intros w. unfold enlist. cbn [members above_members]. fold S. destruct (Nat.eqb_spec (chosen S) 0) as [->|_].
      { rewrite Nat.add_0_r. eapply Rle_trans; [right|apply Above]. apply sum_ext. intros. now rewrite join_left. }
      apply (substituted_bounds _ _ _ _ _ _ _ _ (fun q => formed N H (choice S q))); auto using formed_scaled.
      apply (chords_hold _ Bits _ _ _ _ (fun q => s (choice S q)) (fun q => x (choice S q))); intros q Q%In;
        [apply Slopes|apply G|apply R]; easy.
    - unfold enlist, mass. cbn [members members_reach]. fold S. rewrite (sum_join _ _ (fun _ => Rabs)), plus_IZR.
      apply Rplus_le_compat; [easy|]. apply mass_bounds. intros q Q%In. now apply Ih.
  Qed.

  Lemma carry_decomposes n m A W N error h : approximates bits n m A W -> decomposes m N h ->
    (forall j, (j < n)%nat -> Rabs (pulled m W h j - pulled m (entries bits A) h j) <= IZR (error j)) ->
    decomposes n (carry bits n m A N error) (pulled m W h).
  Proof.
    intros Rounds (H & R & Above & Mass) Error. exists H. split; [|easy].
    apply (image_inside _ _ _ _ _ Bits Rounds _ _ _ _ R). intros j J. specialize (Error j J).
    set (exact p := vecmat n m (member_form N p) (mweight A) j).
    assert (Old : (pulled m (entries bits A) h j - pulled m (entries bits A) (fun i => h i - formed N H i) j) * u * u
                  = applied (members N) exact H).
    { rewrite Rmult_minus_distr_r, !pulled_entries by easy.
      transitivity (sum m (fun i => formed N H i * u * IZR (entry (mweight A i) j)));
        [one_sum; apply sum_ext; intros; lra|].
      erewrite sum_ext by (intros; rewrite formed_scaled; symmetry; apply sum_scale_r). rewrite sum_swap.
      apply sum_ext. intros. unfold exact, vecmat. rewrite combination_entry by easy. one_sum. apply sum_ext.
      intros. lra. }
    assert (New : formed (carry bits n m A N error) H j * u = applied (members N) (fun p => down (exact p) bits) H).
    { rewrite formed_scaled. apply sum_ext. intros. cbn [carry member_form]. now rewrite parallel_rows_entry. }
    pose proof (rounded_form _ Bits (members N) exact H) as B. rewrite <- Old, <- New in B.
    pose proof (Rle_trans _ _ _ Mass (up_ge _ _ Bits)) as Lost. rewrite plus_IZR. rewrite abs_le in *.
    assert (Cancel : forall a b, a * u <= b * u -> a <= b) by (intros; nra).
    apply (Rmult_le_compat_r u) in Lost; [|lra]. assert (0 < u * u) by nra.
    split; do 2 apply Cancel; nra.
  Qed.
End Sound.
