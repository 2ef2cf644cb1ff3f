(** The estimate of each atom, block after block: the counterpart of forms.py.

    Each estimate comes from the atom's definition and from estimates made before it. So the table is right
    whatever the order of the blocks; a wrong order could only leave gaps in it. *)

From Lip Require Export Algebra.System Algebra.Estimates.

Record table := { consult : atom -> option estimate }.

Fixpoint resolve (t : table) (l : summands) : option (list part) :=
  match l with
  | [] => Some []
  | (a, c) :: l => match consult t a, resolve t l with Some e, Some parts => Some ((a, e, c) :: parts) | _, _ => None end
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

  (** forms.py has one flag for a row and its bias, which it also uses for the tangents. *)
  Definition doubtful (a : atom) : bool := match a with Atom Kw k i => qloses (rational (bias P k i)) b | _ => false end.

  Definition derive (t : table) (sizes limits : Z) (a : atom) : option estimate :=
    if present P G X a then
      match limit t a with
      | Some l => Some (plain b a l)
      | None =>
          match definition P G X a with
          | Some l => option_map (mix b sizes limits (doubtful a)) (resolve t (without_zeros l))
          | None => None
          end
      end
    else None.

  Definition extend (c : kind) (k n : nat) (sizes limits : Z) (t : table) : table :=
    let block := memo n (fun i => derive t sizes limits (Atom c k i)) in
    {| consult a :=
         match a with
         | Atom d l i => match compare_kinds c d or_else Nat.compare k l with Eq => block i | _ => consult t a end
         | _ => None
         end |}.

  (** The magnitudes of a block and of the constant. *)
  Definition sizes (t : table) (c : kind) (k n : nat) : Z := (Z.shiftl 1 b + zsum n (fun i => magnitude_of t (Atom c k i)))%Z.

  Definition ones (n : nat) (p : nat -> bool) : Z := Z.shiftl (1 + zsum n (fun i => b2z (p i))) b.

  (** Each recursion also returns the sum of the limits of its variables. *)
  Fixpoint tangents (k : nat) : table * Z :=
    match k with
    | O =>
        let t := extend Kt 0 (dimension P) 0 0 {| consult := derive {| consult _ := None |} 0 0 |} in
        let limits := ones (dimension P) (is_free G) in
        (extend Ke 0 (width P 0) (sizes t Kt 0 (dimension P)) limits t, limits)
    | S j =>
        let '(t, limits) := tangents j in
        let n := width P k in
        let t := extend Kd k n 0 0 (extend Kw k n (sizes t Ke j (width P j)) limits t) in
        (extend Ke k n 0 limits t, limits + zsum n (fun i => magnitude_of t (Atom Kd k i)))%Z
    end.

  Fixpoint values (start : table) (k : nat) : table * Z :=
    match k with
    | O => (extend Ka 0 (width P 0) 0 0 start, ones (width P 0) (fun i => negb (low (X O i) =? high (X O i))%Z))
    | S j =>
        let '(t, limits) := values start j in
        let n := width P k in
        let t := extend Ka k n 0 limits (extend Kz k n (sizes t Ka j (width P j)) limits t) in
        (t, limits + zsum n (fun i => if uncertain X k i && relu P k i then magnitude_of t (Atom Ka k i) else 0))%Z
    end.

  Definition substitution (with_values : bool) : table :=
    let t := extend Ko 0 (count G) 0 0 (fst (tangents (depth P))) in
    if with_values then fst (values t (depth P)) else t.

  Variables (s : state) (rest : R).
  Hypotheses (WF : well_formed P) (L : lies_in P G X s) (Hb : (bits P <= b)%Z).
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
      replace b with (bits P + (b - bits P))%Z at 1 by lia. rewrite two_plus, shiftl_real, abs_IZR, <- Rmult_assoc by lia.
      apply abs_mul_le; [|rewrite Rabs_pos_eq; [lra|apply Rlt_le, two_pos; lia]]. simpl.
      destruct (phases _ _ _ _ L k i U (relu_plain _ _ _ WF Relu)) as [(_ & -> & _ & Z)|(_ & -> & _)]; [specialize (Z Relu)|]; cases; nra.
    - apply present_unit in Present as [U _]. destruct consult eqn:E; intros [= <-]. apply Table in E as [_ M].
      simpl in *. destruct (share_range _ _ _ _ L k i U) as [Share _]. rewrite Rmult_assoc, <- Rmult_1_l.
      apply abs_mul_le; [apply abs_le; lra|easy].
  Qed.

  Lemma derive_sound t sizes limits a e : faithful t -> derive t sizes limits a = Some e -> estimates b v e (v a).
  Proof.
    intros Table. unfold derive. destruct present eqn:Present; [|easy]. destruct limit eqn:Limit.
    - intros [= <-]. apply plain_sound; eauto using b_nonneg, limit_sound.
    - destruct definition as [l|] eqn:D; [|easy]. destruct resolve as [parts|] eqn:E; intros [= <-].
      destruct (resolve_sound _ _ _ Table E) as [All Sum].
      rewrite (definition_sound _ _ _ _ rest WF L _ _ Present D), <- combined_without_zeros, <- Sum.
      now apply mix_sound; [apply b_nonneg|].
  Qed.

  Lemma extend_faithful c k n sizes limits t : faithful t -> faithful (extend c k n sizes limits t).
  Proof.
    intros Table [d l i|] e; [|easy]. cbn [extend consult].
    destruct compare_kinds eqn:C; try apply Table. destruct (Nat.compare k l) eqn:K; try apply Table.
    apply compare_kinds_eq in C as <-. apply Nat.compare_eq in K as <-. now apply derive_sound.
  Qed.

  Lemma tangents_faithful k : faithful (fst (tangents k)).
  Proof.
    induction k; cbn [tangents]; [|destruct (tangents k)]; cbn [fst]; repeat apply extend_faithful; [|easy].
    intros a e. now apply derive_sound.
  Qed.

  Theorem substitution_faithful with_values : faithful (substitution with_values).
  Proof.
    unfold substitution. set (t := extend _ _ _ _ _ _). assert (faithful t) by apply extend_faithful, tangents_faithful.
    clearbody t. destruct with_values; [|easy].
    induction (depth P) as [|k IH]; cbn [values]; [|destruct (values t k)]; cbn [fst]; now repeat apply extend_faithful.
  Qed.
End Forms.
