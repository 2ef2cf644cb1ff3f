(** Formal sums of keys with coefficients: polynomials and affine forms are both of this kind.

    The operations keep a sum sorted and free of zeros, so equal sums are equal lists. That makes
    terms cancel, but no proof relies on it. *)

From Lip Require Import Base.Sums.

Fixpoint sum_of {A} (f : A -> R) (l : list A) : R :=
  match l with [] => 0 | a :: l => f a + sum_of f l end.

Lemma sum_of_app {A} (f : A -> R) l m : sum_of f (l ++ m) = sum_of f l + sum_of f m.
Proof. induction l; simpl; lra. Qed.

Lemma sum_of_map {A B} (f : B -> R) (g : A -> B) l : sum_of f (map g l) = sum_of (fun a => f (g a)) l.
Proof. induction l; simpl; lra. Qed.

Lemma sum_of_le {A} (f g : A -> R) l : (forall a, In a l -> f a <= g a) -> sum_of f l <= sum_of g l.
Proof. induction l; simpl; intros; [lra|apply Rplus_le_compat; auto]. Qed.

Lemma sum_of_eq {A} (f g : A -> R) l : (forall a, In a l -> f a = g a) -> sum_of f l = sum_of g l.
Proof. induction l; simpl; intros; f_equal; auto. Qed.

Lemma sum_of_scale {A} k (f : A -> R) l : sum_of (fun a => k * f a) l = k * sum_of f l.
Proof. induction l; simpl; lra. Qed.

Lemma sum_of_plus {A} (f g : A -> R) l : sum_of (fun a => f a + g a) l = sum_of f l + sum_of g l.
Proof. induction l; simpl; lra. Qed.

Lemma sum_of_nonneg {A} (f : A -> R) l : (forall a, In a l -> 0 <= f a) -> 0 <= sum_of f l.
Proof. induction l; simpl; intros; [lra|apply Rplus_le_le_0_compat; auto]. Qed.

Lemma sum_of_seq f n : sum_of f (seq 0 n) = sum n f.
Proof. induction n; [easy|]. rewrite seq_S, sum_of_app, IHn. simpl. lra. Qed.

Section Sums.
  Context {K C : Type} (compare : K -> K -> comparison) (add : C -> C -> C) (zero : C -> bool).

  Fixpoint merge (a : list (K * C)) : list (K * C) -> list (K * C) :=
    match a with
    | [] => fun b => b
    | s :: a' =>
        fix into b :=
          match b with
          | [] => a
          | t :: b' =>
              match compare (fst s) (fst t) with
              | Lt => s :: merge a' b
              | Gt => t :: into b'
              | Eq => let c := add (snd s) (snd t) in if zero c then merge a' b' else (fst s, c) :: merge a' b'
              end
          end
    end.

  (** Partial sums of 1, 2, 4, ... parts, as in a binary counter, so that no merge is lopsided. *)
  Fixpoint push (a : list (K * C)) (stack : list (option (list (K * C)))) :=
    match stack with
    | [] => [Some a]
    | None :: stack => Some a :: stack
    | Some b :: stack => None :: push (merge b a) stack
    end.

  Fixpoint flush (a : list (K * C)) (stack : list (option (list (K * C)))) :=
    match stack with
    | [] => a
    | None :: stack => flush a stack
    | Some b :: stack => flush (merge b a) stack
    end.

  Fixpoint gather_onto {A} (part : A -> list (K * C)) (l : list A) stack :=
    match l with
    | [] => flush [] stack
    | a :: l => gather_onto part l (match part a with [] => stack | p => push p stack end)
    end.

  Definition gather {A} (part : A -> list (K * C)) (l : list A) := gather_onto part l [].

  Variables (real : C -> R) (value : K -> R).
  Hypothesis compare_eq : forall k l, compare k l = Eq -> k = l.
  Hypothesis real_add : forall c d, real (add c d) = real c + real d.
  Hypothesis real_zero : forall c, zero c = true -> real c = 0.

  Let total := sum_of (fun t => real (snd t) * value (fst t)).
  Let stacked := sum_of (fun o => match o with Some a => total a | None => 0 end).

  Lemma merge_sound a b : total (merge a b) = total a + total b.
  Proof.
    unfold total. revert b; induction a as [|s a IH]; [simpl; intros; lra|].
    induction b as [|t b IHb]; [simpl; lra|]. simpl in *. destruct compare eqn:E.
    - apply compare_eq in E as <-. destruct zero eqn:Z; simpl; rewrite IH.
      + apply real_zero in Z. rewrite real_add in Z. nra.
      + rewrite real_add. lra.
    - simpl. rewrite IH. simpl. lra.
    - simpl. rewrite IHb. lra.
  Qed.

  Lemma push_sound a stack : stacked (push a stack) = total a + stacked stack.
  Proof. revert a; induction stack as [|[b|] s IH]; intros; cbn; fold stacked; rewrite ?IH, ?merge_sound; lra. Qed.

  Lemma flush_sound a stack : total (flush a stack) = total a + stacked stack.
  Proof. revert a; induction stack as [|[b|] s IH]; intros; cbn; fold stacked; rewrite ?IH, ?merge_sound; lra. Qed.

  Lemma gather_sound {A} part (l : list A) : total (gather part l) = sum_of (fun a => total (part a)) l.
  Proof.
    enough (forall s, total (gather_onto part l s) = sum_of (fun a => total (part a)) l + stacked s) as H
      by (unfold gather; rewrite H; apply Rplus_0_r).
    induction l as [|a l IH]; intros; cbn [gather_onto sum_of]; [apply flush_sound|].
    rewrite IH. destruct (part a); [change (total []) with 0|rewrite push_sound]; lra.
  Qed.
End Sums.
