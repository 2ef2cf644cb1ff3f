(** From JSON to a claim: the counterpart of claim.py. The program prints the claim that it has read. *)

From Lip Require Export Base.Rationals Base.Json.

Definition nullable {A} (v : json) (default : A) (read : json -> result A) : result A :=
  match v with Null => Ok default | _ => read v end.

Definition list_of {A} (read : json -> result A) (v : json) : result (list A) := do items <- sequence v;
  each read items.

Lemma list_of_all {A} (read : json -> result A) (good : A -> Prop) v l :
  (forall v a, read v = Ok a -> good a) -> list_of read v = Ok l -> Forall good l.
Proof. intros Good H. step H as items _. revert H. now apply each_forall. Qed.

(** A field that may be left out, and whose value does not matter here. *)
Definition if_present {A} (v : json) (key : string) (read : json -> result A) : result unit :=
  match optional_field v key with Some x => do _ <- read x; Ok tt | None => Ok tt end.

Fixpoint distinct (l : list string) : bool :=
  match l with [] => true | s :: rest => negb (existsb (String.eqb s) rest) && distinct rest end.

Definition read_names (n : nat) (v : json) : result unit :=
  do names <- list_of text v;
  require (length names =? 0)%nat || (length names =? n)%nat && distinct names else "each input needs its own name";
  Ok tt.

Definition read_norm (v : json) : result norm_kind :=
  do s <- text v;
  if s == "inf" then Ok Linf else if s == "2" then Ok L2 else if s == "1" then Ok L1
    else Rejected "a norm is inf, 2 or 1".

Definition read_interval (v : json) : result interval :=
  do ends <- sequence_of 2 v;
  do ends <- each (fun e => nullable e None (fun e => do q <- number e; Ok (Some q))) ends;
  require match ends with [Some l; Some h] => Qle_bool l h | _ => true end else "the box is empty";
  Ok (nth 0 ends None, nth 1 ends None).

Definition read_box (n : nat) (v : json) : result (list interval) := do items <- sequence_of n v;
  each read_interval items.

Fixpoint insert (p : nat * Q) (r : row) : row :=
  match r with q :: rest => if (fst q <? fst p)%nat then q :: insert p rest else p :: r | [] => [p] end.

Definition read_row (n : nat) (v : json) : result row :=
  do pairs <- mapping v;
  do entries <- each (fun p => do j <- index n (fst p); do q <- number (snd p); Ok (j, q)) pairs;
  Ok (fold_right insert [] entries).

Definition read_ball (n : nat) (v : json) : result (option (list Q * Q)) :=
  do _ <- record v ["centre"; "radius"]%string [];
  do centre <- numbers n (field v "centre");
  do radius <- number (field v "radius");
  require Qle_bool 0 radius else "a ball's radius is negative";
  Ok (Some (centre, radius)).

Definition identity (n : nat) : list row := map (fun i => [(i, 1%Q)]) (seq 0 n).
Definition nonzero (r : row) : row := filter (fun p => negb (Qnum (snd p) =? 0)%Z) r.

Definition read_claim (digest : string) (net : network) (v : json) : result claim :=
  let (n, m) := (inputs net, neurons (layer_at net (length (layers net) - 1))) in
  do _ <- record v ["upper"; "lower"; "digest"; "box"; "norm"; "output_norm"; "outputs"; "weighting"; "varying";
                    "union"; "activation"; "logits"]%string
                   ["lowering"; "input_shape"; "normalized"; "names"; "tensor"; "ball"; "accuracy"]%string;
  do named <- text (field v "digest");
  require named == digest else "the claim is about another model";
  do _ <- nullable (field v "activation") ""%string text;
  do _ <- boolean (field v "logits");
  do _ <- if_present v "lowering" (integer 1 2);
  do _ <- if_present v "input_shape" (list_of (list_of (integer 1 2147483648)));
  do _ <- if_present v "normalized" boolean;
  do _ <- if_present v "names" (read_names n);
  do _ <- if_present v "tensor" (list_of text);
  do _ <- if_present v "accuracy" (numbers 2);
  do lo <- number (field v "lower");
  do hi <- number (field v "upper");
  do whole <- nullable (field v "box") [] (read_box n);
  do parts <- list_of (read_box n) (field v "union");
  require biases_known net || (length whole + length parts =? 0)%nat else "without biases, a claim is about all inputs";
  do cut <- nullable (field v "ball") None (read_ball n);
  do moving <- nullable (field v "varying") (seq 0 n) (list_of (below n));
  require ascending 0 n (map (fun i => (i, tt)) moving) else "the varying inputs must be listed in increasing order";
  do W <- nullable (field v "weighting") (identity n) (list_of (read_row n));
  do C <- nullable (field v "outputs") (identity m) (list_of (read_row m));
  require (0 <? length C)%nat && (Z.of_nat (length C) <=? match field v "outputs" with Null => 2 ^ 20 | _ => 8192 end)%Z
    else "a claim has no outputs, or too many";
  do kind_in <- read_norm (field v "norm");
  do kind_out <- read_norm (field v "output_norm");
  Ok {| lower := lo; upper := hi; hull := whole; union := parts; around := cut; varying := moving; weighting := W;
        outputs := map nonzero C; input_norm := kind_in; output_norm := kind_out |}.

(** * Tests on boxes and lists of inputs *)

Definition member (n : nat) (l : list nat) : nat -> bool :=
  let marks := map (fun i => (i, 1%Z)) l in
  let hits := combination n 1 (fun _ => 1%Z) (fun _ => marks) in fun i => (0 <? hits i)%Z.

Lemma member_spec n l i : member n l i = true <-> (i < n)%nat /\ In i l.
Proof.
  unfold member, combination. rewrite Z.ltb_lt. destruct (Nat.ltb_spec i n); [|lia]. cbn [zsum].
  set (e := entry _ i). rewrite Z.mul_1_l. enough (0 <= e /\ (0 < e <-> In i l))%Z by tauto. unfold e, entry. clear.
  induction l as [|j l IH]; cbn [map zdot In]; [lia|]. destruct IH as [? <-], (Nat.eqb_spec j i); cbn [b2z]; lia.
Qed.

Definition is_point (ends : interval) : bool := match ends with (Some l, Some h) => Qeq_bool l h | _ => false end.

Lemma point_unique ends u v : is_point ends = true -> within ends u -> within ends v -> u - v = 0.
Proof. destruct ends as [[l|] [h|]]; try easy. unfold within. simpl. destruct (qeq_spec l h); [lra|easy]. Qed.

Definition narrower (inner outer : interval) : bool :=
  match fst outer, fst inner with None, _ => true | Some a, Some b => Qle_bool a b | _, _ => false end &&
  match snd outer, snd inner with None, _ => true | Some a, Some b => Qle_bool b a | _, _ => false end.

Definition inside (inner outer : list interval) : bool :=
  let (a, b) := (of_list (None, None) inner, of_list (None, None) outer) in
    every (length outer) (fun i => narrower (a i) (b i)).

Lemma narrower_sound inner outer v : narrower inner outer = true -> within inner v -> within outer v.
Proof.
  intros [A B]%andb_true_iff [L U]. destruct inner as [l h], outer as [l' h']. split; simpl in *.
  - destruct l' as [a|], l as [b|]; try easy. destruct (qle_spec a b); [lra|easy].
  - destruct h' as [a|], h as [b|]; try easy. destruct (qle_spec b a); [lra|easy].
Qed.

Lemma inside_sound inner outer x : inside inner outer = true -> in_box inner x -> in_box outer x.
Proof.
  unfold inside, of_list. rewrite every_true. intros H X i.
  destruct (Nat.lt_ge_cases i (length outer)) as [Hi|]; [|now rewrite nth_overflow].
  apply (narrower_sound _ _ _ (H i Hi) (X i)).
Qed.

Definition is_in (box : list interval) (x : list Q) : bool := inside (map (fun q => (Some q, Some q)) x) box.

Lemma is_in_true box x : is_in box x = true -> in_box box (reals x).
Proof.
  intros I. apply (inside_sound _ _ _ I). intros i.
  destruct (Nat.lt_ge_cases i (length x)); [|now rewrite nth_overflow by now rewrite map_length].
  rewrite (nth_mapped _ x i 0%Q) by easy. split; apply Rle_refl.
Qed.
