(** The estimate of each atom, block after block: the counterpart of forms.py.

    Each estimate comes from the atom's definition and from estimates made before it. So the table is right
    whatever the order of the blocks; a wrong order could only leave gaps in it. *)

From Lip Require Export Algebra.System Algebra.Estimates.

Record table := { consult : atom -> option estimate }.

Fixpoint resolve (t : table) (l : summands) : option (list part) :=
  match l with
  | [] => Some []
  | (a, c) :: l =>
      match consult t a, resolve t l with Some e, Some parts => Some ((a, e, c) :: parts) | _, _ => None end
  end.

Definition magnitude_of (t : table) (a : atom) : Z := match consult t a with Some e => magnitude e | None => 0 end.

Section Forms.
  Variables (P : problem) (G : goal) (X : region) (b : Z).

  (** The limit of an atom that is a variable. *)
  Definition limit (t : table) (a : atom) : option Z :=
    match a with
    | Atom (Unit | Kx | Ks | Ky) _ _ => Some (Z.shiftl 1 b)
    | Atom Kt _ i => if is_free G i then Some (Z.shiftl 1 b) else None
    | Atom Ka k i => if uncertain X k i && relu P k i then Some (Z.shiftl (Z.abs (high (X k i))) (b - bits P)) else None
    | Atom Kd k i => option_map magnitude (consult t (Atom Kw k i))
    | _ => None
    end.

  (** The atoms c of layer k, with the coefficients of a rounded row. *)
  Definition rounded_terms (c : kind) (k : nat) (r : zrow) : summands :=
    map (fun p => (Atom c k (fst p), fixed_point (snd p) b)) r.

  (** An atom that is a row of weights times other atoms: its rounded terms, and whether they are inexact. *)
  Definition weighed_by (M : nat -> affine) (a : atom) : option (summands * bool) :=
    match a with
    | Atom Ke O i => Some (rounded_terms Kt 0 (mweight (M O) i), inexact (M O) i)
    | Atom Kw (S k) i => let m := M (S k) in Some (rounded_terms Ke k (mweight m i), inexact m i)
    | Atom Kz (S k) i =>
        let m := M (S k) in Some ((the_one, fixed_point (mbias m i) b) :: rounded_terms Ka k (mweight m i), inexact m i)
    | _ => None
    end.

  (** A smooth unit's output is a line in z, give or take the line's distance from the corners of its polygon. *)
  Definition along_line (t : table) (limits : Z) (c : curve) (k i : nat) : option estimate :=
    let (r, more) := (X k i, (b - bits P)%Z) in
    let slope := down (Z.shiftl (least r + most r) more) 1 in
    let gap q := (snd q - down (slope * fst q) b)%Z in
    match relax (ask P) c b (Z.shiftl (low r) more) (Z.shiftl (high r) more) with
    | Some e =>
        let (points, margin) := (corners (outline e), margin (outline e)) in
        let offset := gap (hd (0, 0)%Z points) in
        let doubt := (fold_right (fun q top => Z.max top (Z.abs (gap q - offset))) 0 points + margin + 1)%Z in
        option_map (fun parts => let line := mix b 0 limits false parts in
                                 estimate_by b (shape line) (error line + doubt))
          (resolve t [(Atom Kz k i, fixed_point slope b); (the_one, fixed_point offset b)])
    | None => None
    end.

  Definition on_curve (a : atom) : option (curve * nat * nat) :=
    match a with Atom Ka k i => option_map (fun c => (c, k, i)) (smooth P k i) | _ => None end.

  Definition derive (M : nat -> affine) (t : table) (sizes limits : Z) (a : atom) : option estimate :=
    if present P G X a then
      match limit t a with
      | Some l => Some (plain b a l)
      | None =>
          match weighed_by M a, on_curve a with
          | Some (l, loose), _ => option_map (mix b sizes limits loose) (resolve t l)
          | None, Some (c, k, i) => along_line t limits c k i
          | None, None =>
              match definition P G X a with
              | Some l => option_map (mix b sizes limits false) (resolve t (without_zeros l))
              | None => None
              end
          end
      end
    else None.

  Definition extend (M : nat -> affine) (c : kind) (k n : nat) (sizes limits : Z) (t : table) : table :=
    let block := memo n (fun i => derive M t sizes limits (Atom c k i)) in
    {| consult a :=
         match a with
         | Atom d l i => match compare_kinds c d or_else Nat.compare k l with Eq => block i | _ => consult t a end
         | _ => None
         end |}.

  (** The magnitudes of a block and of the constant. *)
  Definition sizes (t : table) (c : kind) (k n : nat) : Z :=
    (Z.shiftl 1 b + zsum n (fun i => magnitude_of t (Atom c k i)))%Z.

  Definition ones (n : nat) (p : nat -> bool) : Z := Z.shiftl (1 + zsum n (fun i => b2z (p i))) b.

  (** Each recursion also returns the sum of the limits of its variables. *)
  Fixpoint tangents (M : nat -> affine) (k : nat) : table * Z :=
    match k with
    | O =>
        let t := extend M Kt 0 (dimension P) 0 0 {| consult := derive M {| consult _ := None |} 0 0 |} in
        let limits := ones (dimension P) (is_free G) in
        (extend M Ke 0 (width P 0) (sizes t Kt 0 (dimension P)) limits t, limits)
    | S j =>
        let '(t, limits) := tangents M j in
        let n := width P k in
        let t := extend M Kd k n 0 0 (extend M Kw k n (sizes t Ke j (width P j)) limits t) in
        (extend M Ke k n 0 limits t, limits + zsum n (fun i => magnitude_of t (Atom Kd k i)))%Z
    end.

  Fixpoint values (M : nat -> affine) (start : table) (k : nat) : table * Z :=
    match k with
    | O => (extend M Ka 0 (width P 0) 0 0 start, ones (width P 0) (fun i => negb (low (X O i) =? high (X O i))%Z))
    | S j =>
        let '(t, limits) := values M start j in
        let n := width P k in
        let t := extend M Ka k n 0 limits (extend M Kz k n (sizes t Ka j (width P j)) limits t) in
        (t, limits + zsum n (fun i => if uncertain X k i && relu P k i then magnitude_of t (Atom Ka k i) else 0))%Z
    end.

  Definition substitution (with_values : bool) : table :=
    let M := rounded P b in
    let t := extend M Ko 0 (count G) 0 0 (fst (tangents M (depth P))) in
    if with_values then fst (values M t (depth P)) else t.

  Variables (s : state) (rest : R).
  Hypotheses (WF : well_formed P) (L : lies_in P G X s) (Hb : (bits P <= b)%Z).
  Local Notation M := (rounded P b).
  Local Notation v := (value P G X s rest).

  Definition faithful (t : table) : Prop := forall a e, consult t a = Some e -> estimates b v e (v a).

  Lemma b_nonneg : (0 <= b)%Z.
  Proof. pose proof (bits_nonneg P WF). lia. Qed.

  Lemma resolve_sound t l parts : faithful t -> resolve t l = Some parts ->
    parts_sound b v parts /\ sum_of (fun p => Q2R (snd p) * v (named_by p)) parts = combined P G X s rest l.
  Proof.
    intros Table. revert parts. induction l as [|[a c] l IH]; simpl; intros parts; [now intros [= <-]|].
    destruct (consult t a) eqn:E; [|easy]. destruct (resolve t l); intros [= <-].
    destruct (IH _ eq_refl) as [All Sum]. split; [intros p [<-|]; auto|]. cbn [sum_of]. now rewrite Sum.
  Qed.

  Lemma limit_sound t a l : faithful t -> present P G X a = true -> limit t a = Some l -> Rabs (v a * two b) <= IZR l.
  Proof.
    intros Table Present. pose proof b_nonneg as B. pose proof (two_pos b B) as T.
    destruct a as [c k i|]; [|easy]. pose proof (fun H => within_one P G X s rest L c k i H Present) as One.
    destruct c; try easy; cbn [limit]; try (destruct is_free; [|easy]).
    1-3,6,7: intros [= <-]; specialize (One ltac:(tauto)); rewrite shiftl_real by easy; apply abs_le; nra.
    - apply present_unit in Present as [U R]. destruct (_ && _) eqn:Open; intros [= <-].
      apply andb_prop in Open as [_ Relu]. pose proof (z_range _ _ _ _ L k i U R).
      pose proof (bits_nonneg P WF) as N. pose proof (two_pos _ N).
      replace b with (bits P + (b - bits P))%Z at 1 by lia.
      rewrite two_plus, shiftl_real, abs_IZR, <- Rmult_assoc by lia.
      apply abs_mul_le; [|rewrite Rabs_pos_eq; [lra|apply Rlt_le, two_pos; lia]]. simpl.
      destruct (phases _ _ _ _ L k i U (relu_plain _ _ _ WF Relu)) as [(_ & -> & _ & Z)|(_ & -> & _)];
        [specialize (Z Relu)|]; cases; nra.
    - apply present_unit in Present as [U _]. destruct consult eqn:E; intros [= <-]. apply Table in E as [_ M].
      simpl in *. destruct (share_range _ _ _ _ L k i U) as [Share _]. rewrite Rmult_assoc, <- Rmult_1_l.
      apply abs_mul_le; [apply abs_le; lra|easy].
  Qed.

  Lemma qdown_fixed n : IZR (qdown (fixed_point n b) b) = IZR n.
  Proof.
    pose proof b_nonneg. f_equal. unfold qdown, fixed_point. cbn [Qnum Qden].
    rewrite Z.shiftl_1_l, Z2Pos.id, Z.shiftl_mul_pow2, Z.div_mul; lia.
  Qed.

  (** The terms l are the weights r, rounded, of the atoms that f gives the columns. *)
  Lemma rounded_sound t sizes limits loose (f : nat -> atom) r r' parts : faithful t -> close_row b loose r r' ->
    resolve t (map (fun p => (f (fst p), fixed_point (snd p) b)) r') = Some parts ->
    estimates b v (mix b sizes limits loose parts) (wdot r (fun j => v (f j))).
  Proof.
    intros Table Close E. apply mix_near; [apply b_nonneg|apply (resolve_sound _ _ _ Table E)|]. revert parts E.
    induction Close as [|[j c] [j' n] r r' [J Near] _ IH]; cbn [map resolve fst snd] in *; intros parts.
    { intros [= <-]. apply abs_le. simpl. lra. }
    subst j'. destruct (consult t (f j)) as [e|] eqn:E; [|easy]. destruct (resolve t _) as [others|]; intros [= <-].
    specialize (IH _ eq_refl). apply Table in E as [_ Size]. cbn [sum_of wdot]. unfold named_by at 1, known at 1.
    cbn [fst snd]. rewrite qdown_fixed. pose proof (abs_mul_le _ _ _ _ Near Size).
    pose proof (Rabs_pos (v (f j) * two b)).
    assert (0 <= IZR (magnitude e)) by lra. rewrite abs_le in *. destruct loose, (qloses _ _); simpl in *; lra.
  Qed.

  Lemma weighed_sound t sizes limits a l loose parts : faithful t -> present P G X a = true ->
    weighed_by M a = Some (l, loose) -> resolve t l = Some parts ->
      estimates b v (mix b sizes limits loose parts) (v a).
  Proof.
    intros Table Present.
    destruct a as [[] [|k] i|]; try easy; intros [= <- <-] E; apply present_unit in Present as [U R];
      destruct (rounded_rounds P WF b _ i b_nonneg U) as [Close Bias _]; cbn [value].
    - set (f j := match j with O => the_one | S j => Atom Ka k j end).
      set (shift A (c : A) r := (O, c) :: map (fun p : nat * A => (S (fst p), snd p)) r).
      replace (sz s (S k) i) with (wdot (shift _ (bias P (S k) i) (weight P (S k) i)) (fun j => v (f j))).
      + apply (rounded_sound t _ _ _ f _ (shift _ (mbias (M (S k)) i) (mweight (M (S k)) i))); [easy| |].
        * constructor; [easy|]. clear E. induction Close as [|? ? ? ? []]; constructor; simpl; auto.
        * unfold shift. cbn [map]. now rewrite map_map.
      + apply andb_prop in R as [_ R]. rewrite (z_affine _ _ _ _ L) by eauto using ranged_biases. clear. cbn.
        induction (weight P (S k) i) as [|[]]; simpl in *; lra.
    - rewrite (w_linear _ _ _ _ L) by easy. exact (rounded_sound t _ _ _ (Atom Ke k) _ _ _ Table Close E).
    - destruct (phases _ _ _ _ L 0 i U (inputs_plain P i WF)) as [(_ & _ & -> & _)|(_ & _ & _ & _ & F)];
        [|now rewrite inputs_straight in F].
      rewrite (w_linear _ _ _ _ L) by easy. exact (rounded_sound t _ _ _ (Atom Kt 0) _ _ _ Table Close E).
  Qed.

  Lemma along_line_sound t limits c k i e : faithful t -> present P G X (Atom Ka k i) = true -> smooth P k i = Some c ->
    along_line t limits c k i = Some e -> estimates b v e (sa s k i).
  Proof.
    intros Table [U R]%present_unit Sm. unfold along_line. destruct relax as [found|] eqn:Relax; [|easy].
    pose proof b_nonneg as B. pose proof (two_pos b B) as T. pose proof (bits_large P WF).
    apply (relax_true _ (asks_truly P WF)) with (z := sz s k i) in Relax as [_ [_ _ Outline]]; [|lia|].
    2: { replace (two b) with (two (bits P) * two (b - bits P)) by (rewrite <- two_plus by lia; f_equal; lia).
         pose proof (z_range _ _ _ _ L k i U R). pose proof (two_pos (b - bits P) ltac:(lia)).
         rewrite !shiftl_real by lia. split; nra. }
    set (m := down _ 1). set (offset := (snd (hd _ _) - _)%Z). set (top := fold_right _ _ _). clearbody offset m.
    destruct resolve as [parts|] eqn:E; [|easy]. destruct (resolve_sound _ _ _ Table E) as [All Sum].
    apply (mix_sound _ _ B 0 limits) in All as [Line%abs_le _]. rewrite Sum in Line. cbn [option_map].
    set (line := mix _ _ _ _ _) in *. clearbody line. intros [= <-]. apply estimate_by_sound; [easy|].
    assert (Corner : forall q, In q (corners (outline found)) ->
              - IZR top - 1 <= IZR (snd q) - IZR m / two b * IZR (fst q) - IZR offset <= IZR top).
    { intros q I. assert (Top : (Z.abs (snd q - down (m * fst q) b - offset) <= top)%Z).
      { unfold top. clear - I. induction (corners _) as [|? ? IH]; [easy|]. destruct I as [->|?%IH]; simpl; lia. }
      apply IZR_le in Top. pose proof (down_spec (m * fst q) b B) as D. pose proof (b2z_range (loses (m * fst q) b)).
      autorewrite with real in Top, D. apply abs_le in Top. set (x := IZR m / two b).
      replace (IZR m) with (x * two b) in D by (unfold x; field; lra).
      assert (0 <= x * IZR (fst q) - IZR (down (m * fst q) b) <= 1) by (split; nra). lra. }
    destruct (Outline 1 (IZR m / two b)) as (p & ?%Corner & Above), (Outline (- (1)) (- (IZR m / two b)))
      as (q & ?%Corner & Below).
    rewrite ?Rabs_Ropp, Rabs_R1 in *. rewrite (a_activated _ _ _ _ L). unfold activate. rewrite Sm, !plus_IZR.
    unfold combined in Line. cbn [sum_of fst snd value the_one] in Line. rewrite !fixed_point_real in Line by easy.
    assert (IZR offset / two b * two b = IZR offset) by (field; lra). apply abs_le. lra.
  Qed.

  Lemma derive_sound t sizes limits a e : faithful t -> derive M t sizes limits a = Some e -> estimates b v e (v a).
  Proof.
    intros Table. unfold derive. destruct present eqn:Present; [|easy]. destruct limit eqn:Limit.
    - intros [= <-]. apply plain_sound; eauto using b_nonneg, limit_sound.
    - destruct weighed_by as [[l loose]|] eqn:W.
      { destruct resolve eqn:E; intros [= <-]. now apply (weighed_sound t _ _ _ l). }
      destruct on_curve as [[[c k] i]|] eqn:C.
      { destruct a as [[] ? ?|]; try easy. simpl in C. destruct smooth eqn:Sm; [|easy]. injection C as -> -> ->.
        now apply along_line_sound. }
      destruct definition as [l|] eqn:D; [|easy]. destruct resolve as [parts|] eqn:E; intros [= <-].
      destruct (resolve_sound _ _ _ Table E) as [All Sum].
      rewrite (definition_sound _ _ _ _ rest WF L _ _ Present D), <- combined_without_zeros, <- Sum.
      now apply mix_sound; [apply b_nonneg|].
  Qed.

  Lemma extend_faithful c k n sizes limits t : faithful t -> faithful (extend M c k n sizes limits t).
  Proof.
    intros Table [d l i|] e; [|easy]. cbn [extend consult].
    destruct compare_kinds eqn:C; try apply Table. destruct (Nat.compare k l) eqn:K; try apply Table.
    apply compare_kinds_eq in C as <-. apply Nat.compare_eq in K as <-. now apply derive_sound.
  Qed.

  Lemma tangents_faithful k : faithful (fst (tangents M k)).
  Proof.
    induction k; cbn [tangents]; [|destruct (tangents M k)]; cbn [fst]; repeat apply extend_faithful; [|easy].
    intros a e. now apply derive_sound.
  Qed.

  Theorem substitution_faithful with_values : faithful (substitution with_values).
  Proof.
    unfold substitution. set (t := extend _ _ _ _ _ _ _).
    assert (faithful t) by apply extend_faithful, tangents_faithful.
    clearbody t. destruct with_values; [|easy].
    induction (depth P) as [|k IH]; cbn [values]; [|destruct (values M t k)]; cbn [fst];
      now repeat apply extend_faithful.
  Qed.
End Forms.
