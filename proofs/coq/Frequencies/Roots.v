(** The integers nearest to 2^40 times the cosine and the sine of each angle of a torus. *)

From Lip Require Curves.Elementary.
From Lip Require Export Frequencies.Fourier.

Definition root_bits : Z := 40.

Definition near (n : Z) (x : R) : Prop := Rabs (IZR n - two root_bits * x) < 1.

(** Of cos (π p / q), from an enclosure with [more] bits. *)
Definition cosine_with (more p : Z) (q : positive) : result Z :=
  let bits := (root_bits + more)%Z in
  match snd (Elementary.s_wave bits (Spans.s_scale (p # q) (Elementary.s_pi bits))) with
  | Spans.Between low high =>
      let n := down (low + Z.shiftl 1 (more - 1)) more in
      require (Z.shiftl (n - 1) more <? low)%Z && (high <? Z.shiftl (n + 1) more)%Z
      else "a root of unity could not be enclosed";
      Ok n
  | Spans.Anything => Rejected "a root of unity could not be enclosed"
  end.

Definition cosine := cosine_with 80.

Theorem cosine_sound p q n : cosine p q = Ok n -> near n (cos (PI * IZR p / IZR (Zpos q))).
Proof.
  unfold cosine. assert (More : (0 <= 80)%Z) by easy. revert More. generalize 80%Z. intros more More.
  assert (Root : (0 <= root_bits)%Z) by easy. assert (Bits : (0 <= root_bits + more)%Z) by lia.
  unfold cosine_with, near.
  destruct (Elementary.wave_spans _ _ _ Bits (Spans.scale_spans _ (p # q) _ _ (Elementary.pi_spans _ Bits))) as [_ Cos].
  destruct (snd _) as [low high|]; [|easy]. generalize (down (low + Z.shiftl 1 (more - 1)) more). intros m H.
  step H as [Low%Z.ltb_lt%IZR_lt High%Z.ltb_lt%IZR_lt]%andb_prop. injection H as ->. cbn [Spans.spans] in Cos.
  replace (PI * _ / _) with (Q2R (p # q) * PI) by (unfold Q2R; cbn [Qnum Qden]; lra).
  rewrite two_plus in Cos by easy. autorewrite with real in Low, High. pose proof (two_pos _ More).
  apply Rabs_def1; nra.
Qed.

(** * The roots of a torus *)

Definition period (T : torus) : Z := Z.lcm (x1 T) (Z.lcm (x2 T) (x3 T)).

(** The cosine and the sine of [angle T k x]. *)
Definition roots (T : torus) : result (cell -> cell -> Z * Z) :=
  let n := period T in
  let steps := both Z.div (at_ n n n) T in
  require (0 <? n)%Z && same (T * steps) (at_ n n n) else "a torus has no period";
  do table <- each (fun j => do c <- cosine (2 * j) (Z.to_pos n); do s <- cosine (n - 4 * j) (Z.to_pos (2 * n));
    Ok (c, s))
                   (counting n);
  let table := of_list (0, 0)%Z table in
  Ok (fun k x => let y := (k * x * steps)%cell in table (Z.to_nat ((x1 y + x2 y + x3 y) mod n))).

Lemma each_nth {A B} (f : A -> result B) l bs a b i : each f l = Ok bs -> (i < length l)%nat ->
  f (nth i l a) = Ok (nth i bs b).
Proof. intros H%each_ok. revert i. induction H; intros [|i] I; simpl in *; auto; try lia. apply IHForall2. lia. Qed.

Theorem roots_sound T root k x : roots T = Ok root ->
  near (fst (root k x)) (cos (angle T k x)) /\ near (snd (root k x)) (sin (angle T k x)).
Proof.
  unfold roots. generalize (period T). intros n. generalize (both Z.div (at_ n n n) T). intros steps H.
  step H as [N%Z.ltb_lt Steps]%andb_prop. step H as table Table. injection H as <-. cbv beta zeta.
  set (m := (_ + _ + _)%Z). pose proof (Z.mod_pos_bound m n N) as J. pose proof (IZR_lt _ _ N).
  apply (each_nth _ _ _ (Z.of_nat 0) (0, 0)%Z (Z.to_nat (m mod n))) in Table;
    unfold counting in *; [|rewrite map_length, seq_length; lia].
  rewrite map_nth, seq_nth, Nat.add_0_l, Z2Nat.id in Table by lia.
  step Table as c C%cosine_sound. step Table as s S%cosine_sound. unfold of_list. injection Table as <-.
  rewrite Z2Pos.id in C, S by lia.
  replace (angle T k x) with (PI * IZR (2 * (m mod n)) / IZR n + 2 * PI * IZR (m / n)).
  - rewrite cos_turns, sin_turns, <- cos_shift. split; [easy|]. cbn [snd].
    replace (PI / 2 - _) with (PI * IZR (n - 4 * (m mod n)) / IZR (2 * n)); [easy|]. autorewrite with real. field. lra.
  - transitivity (2 * PI * IZR m / IZR n); [rewrite Z.mod_eq by lia; autorewrite with real; field; lra|].
    assert (Step : forall p d, (Zpos p * d = n)%Z -> IZR d = IZR n / IZR (Zpos p))
      by (intros p d <-; rewrite mult_IZR; field; now apply not_0_IZR).
    destruct (same_spec (T * steps) (at_ n n n)) as [E|]; [|easy].
    unfold m, angle. coordinates. autorewrite with real.
    rewrite (Step _ _ (f_equal x1 E)), (Step _ _ (f_equal x2 E)), (Step _ _ (f_equal x3 E)). cbn [sides x1 x2 x3].
    field. repeat split; (lra || now apply not_0_IZR).
Qed.
