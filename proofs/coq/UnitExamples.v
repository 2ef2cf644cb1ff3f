(** The statement is not vacuous for smooth units, irrational weights and balls. Each network is one neuron. *)

From Lip Require Import Leaves.
From Lip Require Curves.Smooth.
From Lip Require Import Claims.Witness Claims.Upper.

Definition neuron (f : activation) (w : real) : network :=
  Build_network 1 [Build_layer 1 (fun _ => [(0%nat, w)]) (fun _ => Exact 0) (fun _ => f)] true (fun _ _ _ _ => 0%Z).

Definition between_bounds (lo hi : Q) (ends : interval) (ball : option (list Q * Q)) : claim :=
  {| lower := lo; upper := hi; hull := [ends]; union := []; around := ball; varying := [0%nat];
     weighting := identity 1; outputs := identity 1; input_norm := L2; output_norm := L2 |}.

Definition unit_box : interval := (Some (-1)%Q, Some 1%Q).

Section Checked.
  Local Open Scope string_scope.

  Let asked := Smooth.answers_for Null (Build_defaults 4 true).
  Let choices := Mapping [("bits", Integer 16); ("ranges", Text "linear"); ("units", Sequence [Integer 0; Integer 0]);
                          ("directions", Integer 0); ("outputs", Integer 0)].

  (** The witness is the pair x, y, and the proof is one leaf. *)
  Lemma checked x y net c :
    check_upper leaves asked net c choices (Sequence [Mapping [("rule", Text "linear")]]) = Ok tt /\
    check_witness asked net c (Mapping [("x", Sequence [Text x]); ("y", Sequence [Text y])]) = Ok tt -> holds net c.
  Proof.
    intros [Upper Lower]. split.
    - exact (upper_sound _ _ _ _ _ _ leaves_sound (Smooth.answers_for_true _ _) Upper).
    - exact (witness_sound _ _ _ _ (Smooth.answers_for_true _ _) Lower).
  Qed.
End Checked.

Example tanh_has_the_constant_one :
  holds (neuron (Smooth Tanh) (Exact 1)) (between_bounds 0.999 1.001 (None, None) None).
Proof. apply (checked "0" "1/32"). vm_compute. easy. Qed.

Example a_weight_is_the_root_of_two :
  holds (neuron Relu (Surd 1 [(2, 2)%Q])) (between_bounds 1.414 1.415 unit_box None).
Proof. apply (checked "0" "1"). vm_compute. easy. Qed.

Example a_square_is_flatter_on_a_ball :
  holds (neuron (Smooth Square) (Exact 1)) (between_bounds 0.99 1.01 unit_box (Some ([0], 0.5)%Q)).
Proof. apply (checked "0.49" "0.5"). vm_compute. easy. Qed.

Example that_bound_is_false_on_the_box :
  ~ upper_bound_holds (neuron (Smooth Square) (Exact 1)) (between_bounds 0 1.01 unit_box None).
Proof.
  set (net := neuron _ _). assert (holds net (between_bounds 1.5 2.01 unit_box None)) as [_ Lower]
    by (apply (checked "0.5" "1"); vm_compute; easy).
  destruct Lower as [Zero|(b & x & y & B & Pair & Apart & Steep)]; [unfold Q2R in Zero; simpl in Zero; lra|].
  intros Upper. destruct (Upper b x y B Pair) as [_ Bound]. set (c := between_bounds 1.5 _ _ _) in *.
  change (change net c b x y <= Q2R 1.01 * distance c x y) in Bound. change (lower c) with 1.5%Q in Steep.
  unfold Q2R in Bound, Steep. cbn [Qnum Qden] in Bound, Steep. lra.
Qed.

(** Coq gives 1 / 0 a value, but no claim can rest on it, not even one about a single point. *)
Example a_pole_allows_no_bound hi :
  ~ upper_bound_holds (neuron (Smooth (Power (-1))) (Exact 1)) (between_bounds 0 hi (Some 0%Q, Some 0%Q) None).
Proof.
  set (c := between_bounds _ _ _ _). assert (Origin : in_domain c [hull c] (fun _ => 0)).
  { split; [|easy]. eexists. split; [now left|]. intros [|[|]]; split; cbn; auto; rewrite Q2R_zero; lra. }
  intros Upper. destruct (Upper (fun _ _ => Q2R 0) (fun _ => 0) (fun _ => 0)) as [Defined _];
    [now intros _ [|[|]]|easy|].
  destruct (Defined 0%nat 0%nat _ (le_n _) eq_refl) as [|Apart]; [lia|]. apply Apart. simpl. rewrite Q2R_zero. lra.
Qed.
