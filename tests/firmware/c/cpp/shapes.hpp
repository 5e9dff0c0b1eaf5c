#pragma once

namespace geometry {

class Shape {
public:
    virtual int area() const = 0;
    virtual const char *name() const;
    virtual void scale(int factor) = 0;

protected:
    ~Shape() = default;
};

class Rectangle final : public Shape {
public:
    Rectangle(int width, int height);
    int area() const override;
    const char *name() const override;
    void scale(int factor) override;

private:
    int width_, height_;
};

class Circle final : public Shape {
public:
    explicit Circle(int radius);
    int area() const override;
    void scale(int factor) override;

private:
    int radius_;
};

bool operator<(const Shape &left, const Shape &right);

} // namespace geometry
