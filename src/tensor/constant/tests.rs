use super::*;

fn stored(dtype: DType, dims: &[usize], values: TensorProto) -> TensorResult<Constant> {
    let proto = TensorProto { dtype: dtype.number(), tensor_shape: Some(Shape::known(dims).to_proto()), ..values };
    Constant::from_proto(&proto.encode_to_vec().into())
}

fn floats(dims: &[usize], float_val: &[f32]) -> Constant {
    stored(DType::FLOAT, dims, TensorProto { float_val: float_val.to_vec(), ..Default::default() }).unwrap()
}

fn rewritten(constant: &Constant) -> Constant {
    let mut bytes = constant.proto_head();
    constant.write_stored(&mut bytes).unwrap();
    Constant::from_proto(&bytes.into()).unwrap()
}

#[test]
fn a_short_list_repeats_its_last_value() {
    assert_eq!(floats(&[4], &[1.0, 2.0]).to_tensor().unwrap(), Tensor::vector(vec![1.0_f32, 2.0, 2.0, 2.0]));
    assert_eq!(floats(&[2], &[]).to_tensor().unwrap(), Tensor::vector(vec![0.0_f32; 2]));
}

#[test]
fn a_huge_short_list_is_inspected_but_never_expanded() {
    let huge = floats(&[100_000, 100_000], &[3.0]);
    assert_eq!(huge.uniform(), Some(Tensor::scalar(3.0_f32)));
    assert!(huge.to_tensor().unwrap_err().to_string().contains("past the limit"));
}

#[test]
fn content_must_match_the_shape() {
    let short = TensorProto { tensor_content: Bytes::from_static(&[0; 3]), ..Default::default() };
    assert!(stored(DType::FLOAT, &[4], short).unwrap_err().to_string().contains("takes 16 bytes, but 3"));
    assert!(stored(DType::FLOAT, &[1 << 40, 1 << 40], TensorProto::default()).is_err());
}

#[test]
fn packed_strings_are_read() {
    let packed = TensorProto { tensor_content: Bytes::from_static(b"\x02\x00\x01abc"), ..Default::default() };
    let expected = Tensor::vector(["ab", "", "c"].map(Bytes::from).to_vec());
    assert_eq!(stored(DType::STRING, &[3], packed).unwrap().to_tensor().unwrap(), expected);
}

#[test]
fn every_dtype_survives_writing_as_a_list_and_packed() {
    for dtype in (1..=23).map(DType::from_number) {
        let Some(size) = dtype.size() else { continue };
        for count in [0, 1, 3] {
            let bytes: Vec<u8> = (0..count * size).map(|index| [1, 0, 1][index % 3]).collect();
            let tensor = Tensor::from_bytes(dtype, &[count], &bytes).unwrap();
            assert_eq!(rewritten(&tensor.clone().into()).to_tensor().unwrap(), tensor);
        }
    }
}

#[test]
fn equality_ignores_the_encoding() {
    assert_eq!(floats(&[3], &[2.0]), Tensor::vector(vec![2.0_f32; 3]).into());
    assert_ne!(floats(&[2], &[0.0]), floats(&[2], &[-0.0]));
}

#[test]
fn lazy_arithmetic_agrees_with_doing_it_at_once() {
    let values: Vec<f32> = (0..3 * 7 * 1001).map(|value| value as f32).collect();
    let dense = Constant::from(Tensor::vector(values));
    let halve = |constant: &Constant| constant.mapped(|value| value / 2.0).unwrap();
    assert_eq!(rewritten(&halve(&rewritten(&dense))), halve(&dense));
    for run in [1, 7] {
        let scale = |constant: &Constant| constant.scaled(&[2.0, -0.5, 4.0], run).unwrap();
        assert_eq!(rewritten(&scale(&scale(&rewritten(&dense)))), scale(&scale(&dense)));
    }
}
